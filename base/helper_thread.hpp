#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <type_traits>
#include <vector>

namespace lockfilter {

template <class Result>
bool is_ready(const std::future<Result>& result) {
  return result.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
}

/// Makes the calls that can wait for a stuck lock, disk or file server, so that its owner need not. When a
/// call gets nowhere, the thread is left to it, and the next call gets a new one.
///
/// A call may so outlive its caller: it must own all that it touches.
class HelperThread {
 public:
  HelperThread();
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;
  ~HelperThread();

  /// Starting a thread takes locks that may be stuck later on. This starts a few now, which the process's
  /// helpers borrow from then on. They last until it exits, so it is for a command and not for the library.
  static void start_spares(std::size_t count = 4);

  /// Queues a call, and returns at once.
  template <class Call>
  std::future<std::invoke_result_t<Call>> start(Call call) {
    auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Call>()>>(std::move(call));
    auto result = task->get_future();
    enqueue([task = std::move(task)] { (*task)(); });
    return result;
  }

  /// Waits for as long as the thread makes progress, up to ten seconds. If that is not enough, it gives up on
  /// every queued call, and returns false.
  template <class Result>
  bool await(const std::future<Result>& result) {
    return await_until([&](auto time) { return result.wait_for(time) == std::future_status::ready; });
  }

  /// start() and then await(). Nothing if it gave up. It throws what the call throws.
  template <class Call>
  std::optional<std::invoke_result_t<Call>> try_call(Call call) {
    auto result = start(std::move(call));
    if (!await(result)) return std::nullopt;
    return result.get();
  }

 private:
  struct Queue;
  struct Spares;

  static Spares& spares();
  bool borrow_spare();
  bool become_spare();
  void start_thread();
  void enqueue(std::function<void()> call);
  bool await_until(const std::function<bool(std::chrono::milliseconds)>& is_done_within);
  std::chrono::nanoseconds cpu_time();
  void abandon();

  std::shared_ptr<Queue> queue_;
  std::thread thread_;
  unsigned abandoned_ = 0;
  std::vector<std::function<void()>> never_made_;
};

}  // namespace lockfilter
