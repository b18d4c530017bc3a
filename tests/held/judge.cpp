#include "tests/held/judge.hpp"

#include <linux/hw_breakpoint.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <list>

#include "arch/host.hpp"
#include "base/text.hpp"
#include "tests/held/truth.hpp"

namespace lockfilter::test {
namespace {

std::string bundle(const std::vector<std::string>& filters) {
  std::vector<std::string> choices;
  for (std::size_t i = 0; i < filters.size(); ++i) {
    choices.push_back(formatted("comm == T{} && ({})", i, filters[i]));
    choices.push_back(formatted("comm == F{} && !({})", i, filters[i]));
  }
  return join(choices, " || ");
}

std::vector<int> looks_during(const std::function<void()>& scenario, std::list<Sampler>& samplers) {
  std::ranges::for_each(samplers, &Sampler::enable);
  scenario();
  std::ranges::for_each(samplers, &Sampler::disable);
  std::vector<int> looks;
  for (Sampler& sampler : samplers) {
    for (const auto& sample : sampler.take()) looks.push_back(state_at(sample.ip).value());
  }
  return looks;
}

}  // namespace

perf_event_attr watchpoint() {
  perf_event_attr attr{.type = PERF_TYPE_BREAKPOINT, .sample_period = 1};
  attr.bp_type = HW_BREAKPOINT_W;
  attr.bp_addr = module_symbol("truth_watched");
  attr.bp_len = HW_BREAKPOINT_LEN_8;
  return attr;
}

Judge::Judge(std::vector<std::string> filters, const Kernel* kernel)
    : filters_(std::move(filters)), filter_(compile(bundle(filters_), kernel ? *kernel : guest_kernel())) {}

std::string Judge::verdicts(const std::string& filter, const std::function<void()>& scenario) {
  const std::size_t index = std::ranges::find(filters_, filter) - filters_.begin();
  if (index == filters_.size()) return "not one of the judge's filters";
  std::list<Sampler> samplers;
  // On arm64, a watchpoint in the kernel belongs to a CPU and not to a thread.
  for (int cpu = 0; arch::is_arm64 && cpu < ::get_nprocs(); ++cpu)
    samplers.emplace_back(watchpoint(), -1, cpu);
  if (samplers.empty()) samplers.emplace_back(watchpoint());
  std::vector<Attachment> attachments;
  for (const Sampler& sampler : samplers) attachments.push_back(filter_.attach(sampler.fd()));

  std::string verdicts;
  for (const char verdict : {'T', 'F'}) {
    ::prctl(PR_SET_NAME, formatted("{}{}", verdict, index).c_str());
    const std::uint64_t seen_before = filter_.counters().seen;
    const std::vector<int> looks = looks_during(scenario, samplers);
    // There it also fires before the write, and so once more if an interrupt comes between. That leaves the
    // looks uncounted, and an undecided one at the end goes missing.
    if (!arch::is_arm64) verdicts.resize(filter_.counters().seen - seen_before, '?');
    for (const std::size_t look : looks) {
      if (arch::is_arm64 && look >= verdicts.size()) verdicts.resize(look + 1, '?');
      char& letter = verdicts.at(look);
      letter = letter == '?' || (arch::is_arm64 && letter == verdict) ? verdict : '!';
    }
  }
  ::prctl(PR_SET_NAME, "held_test");
  return verdicts;
}

std::string Judge::verdicts(const std::string& filter, const std::string& script) {
  return verdicts(filter, [&script] { act(script); });
}

}  // namespace lockfilter::test
