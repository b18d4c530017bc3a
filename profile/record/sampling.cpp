#include "profile/record/sampling.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/errors.hpp"
#include "kernel/cpus.hpp"

namespace lockfilter::record {
namespace {
constexpr int any = -1;  // Thread or CPU.
}

Sampling::Sampling(const kernel::Target& target, const std::vector<Event>& events, Rings& rings,
                   const Probes& probes, std::vector<std::string>& warnings)
    : target_(target),
      events_(events),
      rings_(rings),
      probes_(probes),
      from_exec_(target.command.has_value()) {
  if (target.is_system_wide()) {
    open_on(any, target.cpus.empty() ? kernel::online_cpus() : target.cpus);
    return;
  }
  // A thread that starts meanwhile may or may not have inherited the events, so then we start over.
  for (int attempts_left = 5;; --attempts_left) {
    const std::vector<pid_t> threads = threads_of(target);
    for (const pid_t thread : threads) open_on(thread, {any});
    if (std::ranges::includes(threads, threads_of(target))) return;
    if (attempts_left == 0) break;
    samplers_.clear();
    side_band_.clear();
  }
  warnings.emplace_back("threads kept starting while the events were opened, and some may not be sampled");
}

void Sampling::open_on(pid_t thread, const std::vector<int>& cpus) {
  if (auto update = rings_.follow(thread, from_exec_); !update.empty())
    side_band_.push_back(std::move(update));
  open_samplers(thread, cpus);
}

void Sampling::add_cpu(const Rings::Ring& ring) {
  if (!target_.is_system_wide()) return;
  side_band_.front().push_back(rings_.follow(any, false, ring));
  if (!target_.cpus.empty() && std::ranges::count(target_.cpus, ring.cpu) == 0) return;
  open_samplers(any, {ring.cpu});
  start();
}

void Sampling::open_samplers(pid_t thread, const std::vector<int>& cpus) {
  for (const Event& event : events_) {
    if (event.tracepoint) continue;
    perf_event_attr attr = event.attr;
    attr.disabled = 1;
    attr.sig_data = &event - events_.data();
    if (event.cycles_in_a_ms) attr.exclude_user = attr.exclude_kernel = 0;  // The program does that.
    attr.inherit = thread != any;
    attr.enable_on_exec = from_exec_;
    for (const int cpu : cpus) {
      if (Fd sampler = kernel::open_event(attr, thread, cpu, event.name))
        probes_.attach(samplers_.emplace_back(std::move(sampler)));
    }
  }
}

void Sampling::start() const {
  if (from_exec_) return;
  for (const Fd& sampler : samplers_) {
    if (::ioctl(sampler.get(), PERF_EVENT_IOC_ENABLE, 0) != 0) throw errno_error("cannot start an event");
  }
}

bool Sampling::target_has_gone() {
  for (; gone_ < side_band_.size(); ++gone_) {
    pollfd event{side_band_[gone_].front().get()};
    if (::poll(&event, 1, 0) != 1 || (event.revents & POLLHUP) == 0) return false;
  }
  return true;
}

std::uint64_t Sampling::total_count() const {
  std::uint64_t total = 0;
  for (const Fd& sampler : samplers_) {
    if (std::uint64_t count = 0; ::read(sampler.get(), &count, sizeof count) == sizeof count) total += count;
  }
  return total;
}

std::uint64_t Sampling::lost_task_records() const {
  std::uint64_t total = 0;
  for (const std::vector<Fd>& events : side_band_) {
    for (const Fd& event : events) {
      struct {
        std::uint64_t count, lost;
      } values{};
      if (::read(event.get(), &values, sizeof values) == sizeof values) total += values.lost;
    }
  }
  return total;
}

}  // namespace lockfilter::record
