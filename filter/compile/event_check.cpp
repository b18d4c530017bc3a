#include "filter/compile/event_check.hpp"

#include <ctime>

#include "base/text.hpp"
#include "filter/compile/analysis.hpp"

namespace lockfilter {
namespace {

constexpr unsigned words_of_the_task = LF_TASK_WORDS | LF_BIT(LF_EVENT_WORD);
constexpr unsigned words_from_page_tables =
    LF_BIT(LF_PHYS_ADDR) | LF_BIT(LF_CODE_PAGE_SIZE) | LF_BIT(LF_DATA_PAGE_SIZE);

void check_field(const Plan& plan, const Predicate& predicate, const perf_event_attr& event,
                 bool is_trace_event) {
  const grammar::Field& field = *predicate.field;
  const auto refuse = [&](ErrorKind kind, const std::string& cause, std::string hint) {
    throw Error(kind, cause, std::move(hint), predicate.span);
  };
  if (LF_IS(field.word, words_of_the_task)) return;
  if (is_trace_event) {
    refuse(ErrorKind::usage, concat("a tracepoint or probe has no ", field.name, " when BPF sees it"),
           "pid, tid, comm, uid, gid, cgroup, cpu, context, syscall and reclaim work on any event");
  }
  if (field.sample_types != 0 && (event.sample_type & field.sample_types) == 0) {
    refuse(ErrorKind::usage, "the event does not sample " + field.name,
           concat("add ", field.perf_option, " to perf record"));
  }
  if (plan.facts.prepares_samples) return;
  const std::string too_late = concat("this kernel fills in ", field.name, " only after BPF has run");
  if (LF_IS(field.word, words_from_page_tables))
    refuse(ErrorKind::unsupported, too_late, "it works from Linux 6.3 on");
  const bool bpf_has_clock =
      event.use_clockid && (event.clockid == CLOCK_MONOTONIC || event.clockid == CLOCK_BOOTTIME);
  if (field.word == LF_TIME && !bpf_has_clock) {
    refuse(ErrorKind::unsupported, too_late, "add -k monotonic to perf record, or use Linux 6.3 or later");
  }
}

std::vector<std::string> check_clock(const Plan& plan) {
  const std::string remedy = "use a PMU event such as cycles, or a tracepoint";
  const auto decides = [&](unsigned outcome) {
    return can_reach(plan, outcome, Observer::ideal) && !can_reach(plan, outcome, Observer::clock);
  };
  std::vector<std::string> warnings;
  for (const Predicate& predicate : plan.predicates) {
    if (predicate.value_to_a_clock) {
      const std::string cause =
          concat("a clock event cannot see ", predicate.text, ", as it never samples with interrupts off");
      if (decides(LF_ACCEPT) || decides(LF_REJECT))
        throw Error(ErrorKind::usage, cause, remedy, predicate.span);
      warnings.push_back(concat(cause, "; ", remedy));
    } else if (predicate.partly_hidden_from_clocks) {
      warnings.push_back(
          concat("a clock event misses ", predicate.text, " wherever interrupts are off; ", remedy));
    }
  }
  return warnings;
}

}  // namespace

bool is_sampling_event(const perf_event_attr& event) {
  const bool never_overflows = event.type == PERF_TYPE_SOFTWARE && (event.config == PERF_COUNT_SW_DUMMY ||
                                                                    event.config == PERF_COUNT_SW_BPF_OUTPUT);
  return event.sample_period != 0 && !never_overflows;
}

std::vector<std::string> check_event(const Plan& plan, const perf_event_attr& event, bool is_trace_event) {
  bool tests_locks = false;
  for (const Predicate& predicate : plan.predicates) {
    if (predicate.field) check_field(plan, predicate, event, is_trace_event);
    tests_locks |= predicate.lock.has_value();
  }
  const bool is_clock = event.type == PERF_TYPE_SOFTWARE && event.config <= PERF_COUNT_SW_TASK_CLOCK;
  std::vector<std::string> warnings = is_clock ? check_clock(plan) : std::vector<std::string>{};
  if (tests_locks && event.exclude_kernel && !is_trace_event) {
    warnings.emplace_back("the event excludes the kernel, which is where locks are held");
  }
  if (tests_locks && event.type != PERF_TYPE_SOFTWARE && event.precise_ip != 0 && !event.freq) {
    warnings.emplace_back(
        "the PMU may deliver precise samples with a fixed period in batches, after the locks have changed; "
        "use -F");
  }
  return warnings;
}

}  // namespace lockfilter
