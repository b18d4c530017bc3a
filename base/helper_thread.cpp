#include "base/helper_thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <utility>

namespace lockfilter {
namespace {

using namespace std::chrono_literals;

/// How long to wait for a call that uses no CPU time. This halves with each call given up on, since what is
/// stuck for one call tends to be stuck for many.
constexpr std::chrono::milliseconds first_timeout = 1s, least_timeout = 30ms;
constexpr std::chrono::seconds longest_call = 10s;
constexpr unsigned max_abandoned = 256;

}  // namespace

struct HelperThread::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> calls;
  bool is_closed = false, is_in_call = false;

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return is_closed || !calls.empty(); });
      if (is_closed) return;
      std::function<void()> call = std::move(calls.front());
      calls.pop_front();
      is_in_call = true;
      lock.unlock();
      std::exchange(call, nullptr)();
      lock.lock();
      is_in_call = false;
    }
  }

  /// Returns whether the thread is in a call.
  bool close() {
    const std::lock_guard lock(mutex);
    is_closed = true;
    changed.notify_one();
    return is_in_call;
  }
};

struct HelperThread::Spares {
  std::mutex mutex;
  bool are_kept = false;
  std::vector<std::pair<std::shared_ptr<Queue>, std::thread>> threads;
};

HelperThread::Spares& HelperThread::spares() {
  static auto* const all = new Spares;  // Never destroyed, since its threads never end.
  return *all;
}

void HelperThread::start_spares(std::size_t count) {
  const std::vector<HelperThread> spares_to_be(count);
  const std::lock_guard lock(spares().mutex);
  spares().are_kept = true;
}

bool HelperThread::borrow_spare() {
  const std::lock_guard lock(spares().mutex);
  auto& threads = spares().threads;
  const auto idle = std::ranges::find_if(threads, [](const auto& spare) {
    const std::lock_guard its_lock(spare.first->mutex);
    return !spare.first->is_in_call;
  });
  if (idle == threads.end()) return false;
  std::tie(queue_, thread_) = std::move(*idle);
  threads.erase(idle);
  return true;
}

bool HelperThread::become_spare() {
  const std::lock_guard lock(spares().mutex), own_lock(queue_->mutex);
  if (!spares().are_kept || !queue_->calls.empty()) return false;
  spares().threads.emplace_back(queue_, std::move(thread_));
  return true;
}

// Starting a thread takes cgroup_threadgroup_rwsem, which may be stuck by the time of the first call.
HelperThread::HelperThread() { start_thread(); }

HelperThread::~HelperThread() {
  if (queue_ && !become_spare()) queue_->close() ? thread_.detach() : thread_.join();
}

void HelperThread::start_thread() {
  if (borrow_spare()) return;
  // Signals are for the thread that expects them.
  sigset_t all, before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto queue = std::make_shared<Queue>();
  thread_ = std::thread(&Queue::serve, queue);
  queue_ = queue;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void HelperThread::enqueue(std::function<void()> call) {
  if (abandoned_ == max_abandoned) return never_made_.push_back(std::move(call));
  if (!queue_) start_thread();
  std::unique_lock lock(queue_->mutex);
  queue_->calls.push_back(std::move(call));
  lock.unlock();  // Or the thread would wake only to wait for it, and blame -a would report that.
  queue_->changed.notify_one();
}

std::chrono::nanoseconds HelperThread::cpu_time() {
  clockid_t clock = 0;
  timespec time{};
  if (::pthread_getcpuclockid(thread_.native_handle(), &clock) == 0) ::clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

bool HelperThread::await_until(const std::function<bool(std::chrono::milliseconds)>& is_done_within) {
  if (!queue_) return false;
  const auto timeout = std::max(first_timeout / (1 << std::min(abandoned_, 16U)), least_timeout);
  // In steps, rather than by the clock, so that time for which we were stopped ourselves does not count.
  std::chrono::milliseconds waited{}, idle{};
  std::chrono::nanoseconds used{};
  while (!is_done_within(least_timeout)) {
    const auto used_before = std::exchange(used, cpu_time());
    idle = used == used_before ? idle + least_timeout : 0ms;
    waited += least_timeout;
    if (idle >= timeout || waited >= longest_call) {
      abandon();
      return false;
    }
  }
  return true;
}

void HelperThread::abandon() {
  std::exchange(queue_, nullptr)->close();
  thread_.detach();
  ++abandoned_;
}

}  // namespace lockfilter
