#include "tests/held/judge.hpp"

#include <linux/hw_breakpoint.h>
#include <sys/prctl.h>

#include <algorithm>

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
  Sampler sampler(watchpoint());
  const Attachment attachment = filter_.attach(sampler.fd());

  std::string verdicts;
  for (const char verdict : {'T', 'F'}) {
    ::prctl(PR_SET_NAME, formatted("{}{}", verdict, index).c_str());
    const std::uint64_t seen_before = filter_.counters().seen;
    const auto kept = sampler.during(scenario);
    verdicts.resize(filter_.counters().seen - seen_before, '?');
    for (const auto& sample : kept) {
      char& letter = verdicts.at(state_at(sample.ip).value());
      letter = letter == '?' ? verdict : '!';
    }
  }
  ::prctl(PR_SET_NAME, "held_test");
  return verdicts;
}

std::string Judge::verdicts(const std::string& filter, const std::string& script) {
  return verdicts(filter, [&script] { act(script); });
}

}  // namespace lockfilter::test
