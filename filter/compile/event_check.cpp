#include "filter/compile/event_check.hpp"

#include <algorithm>
#include <climits>
#include <ctime>

#include "arch/kernel.hpp"
#include "base/errors.hpp"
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
    refuse(ErrorKind::usage, formatted("a tracepoint or probe has no {} when BPF sees it", field.name),
           "pid, tid, comm, uid, gid, cgroup, cpu, context, syscall and reclaim work on any event");
  }
  if (field.sample_types != 0 && (event.sample_type & field.sample_types) == 0) {
    refuse(ErrorKind::usage, "the event does not sample " + field.name,
           formatted("add {} to perf record", field.perf_option));
  }
  if (plan.facts.prepares_samples) return;
  const std::string too_late = formatted("this kernel fills in {} only after BPF has run", field.name);
  if (LF_IS(field.word, words_from_page_tables))
    refuse(ErrorKind::unsupported, too_late, "it works from Linux 6.3 on");
  const bool bpf_has_clock =
      event.use_clockid && (event.clockid == CLOCK_MONOTONIC || event.clockid == CLOCK_BOOTTIME);
  if (field.word == LF_TIME && !bpf_has_clock) {
    refuse(ErrorKind::unsupported, too_late, "add -k monotonic to perf record, or use Linux 6.3 or later");
  }
}

/// For an event whose samples are ordinary interrupts.
std::vector<std::string> check_interrupt(const Plan& plan, std::string_view event) {
  const std::string remedy =
      arch::pmu_interrupt_is_nmi ? "use a PMU event such as cycles, or a tracepoint" : "use a tracepoint";
  const auto decides = [&](unsigned outcome) {
    return can_reach(plan, outcome, Observer::ideal) && !can_reach(plan, outcome, Observer::clock);
  };
  std::vector<std::string> warnings;
  for (const Predicate& predicate : plan.predicates) {
    if (predicate.value_to_a_clock) {
      const std::string cause =
          formatted("{} cannot see {}, as it never samples with interrupts off", event, predicate.text);
      if (decides(LF_ACCEPT) || decides(LF_REJECT)) throw usage_error(cause, remedy, predicate.span);
      warnings.push_back(formatted("{}; {}", cause, remedy));
    } else if (predicate.partly_hidden_from_clocks) {
      warnings.push_back(
          formatted("{} misses {} wherever interrupts are off; {}", event, predicate.text, remedy));
    }
  }
  return warnings;
}

bool tests_locks(const Plan& plan) {
  return std::ranges::any_of(plan.predicates, [](const Predicate& test) { return test.lock.has_value(); });
}

bool wakes_reader_by_count(const perf_event_attr& event) {
  return event.wakeup_events != 0 && !event.watermark;
}

/// Intel's PMU collects such samples in a buffer, and the kernel runs BPF for only the last of each batch. It
/// does not if a sample needs something that only the kernel knows at the time.
bool may_use_large_pebs(const perf_event_attr& event) {
  constexpr std::uint64_t known_only_at_the_time = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER |
                                                   PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP |
                                                   PERF_SAMPLE_DATA_PAGE_SIZE;
  const bool needs_kernels_clock = event.use_clockid && (event.sample_type & PERF_SAMPLE_TIME) != 0;
  return event.precise_ip != 0 && !event.freq && !wakes_reader_by_count(event) && !needs_kernels_clock &&
         (event.sample_type & known_only_at_the_time) == 0;
}

/// Intel's Branch Trace Store takes over an event on every branch, and runs no BPF at all.
bool may_use_branch_trace_store(const perf_event_attr& event) {
  constexpr std::uint64_t raw_branches = 0x00c4;
  const std::uint64_t branches =
      event.type == PERF_TYPE_HARDWARE ? std::uint64_t{PERF_COUNT_HW_BRANCH_INSTRUCTIONS} : raw_branches;
  return !event.freq && event.sample_period == 1 && (event.config & 0xffff) == branches;
}

}  // namespace

void check_wholly_filterable(const perf_event_attr& event, const Pmu& pmu) {
  const auto refuse = [](const std::string& cause, std::string remedy) {
    throw usage_error(cause, std::move(remedy));
  };
  if (pmu.has_aux_area || event.aux_output) {
    refuse(formatted("the {} event writes a hardware trace to an AUX area, which no filter sees", pmu.name),
           "sample an event such as cycles, and record the trace with a perf of its own");
  }
  if (event.type == PERF_TYPE_SOFTWARE && event.config == PERF_COUNT_SW_BPF_OUTPUT) {
    refuse("BPF programs write the samples of a bpf-output event, such as --off-cpu's, past any filter",
           "leave out --off-cpu, or use lockfilter record, which filters time off the CPU too");
  }
  if (!is_sampling_event(event)) return;
  if ((event.sample_type & PERF_SAMPLE_READ) != 0) {
    refuse(
        "the event's samples read counters, so what dropped ones counted would go to the next that is kept",
        "leave out :S and sample each event itself, as in -e cycles,instructions");
  }
  const bool is_x86_core =
      pmu.name == "cpu" || pmu.name == "cpu_core" || pmu.name == "cpu_atom" || pmu.name == "cpu_lowpower";
  if (is_x86_core && may_use_large_pebs(event)) {
    refuse("the PMU delivers precise samples with a fixed period in batches, which bypass the filter",
           "use -F in place of -c, leave out :p, or start perf with lockfilter run");
  }
  if (is_x86_core && may_use_branch_trace_store(event))
    refuse("the PMU may store a sample of every branch by itself, past the filter", "use -c 2 or more");
}

bool needs_precision(const perf_event_attr& event) {
  constexpr std::uint64_t of_the_instruction = PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR |
                                               PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_DATA_PAGE_SIZE |
                                               PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_TRANSACTION;
  const bool is_generic = event.type == PERF_TYPE_HARDWARE || event.type == PERF_TYPE_HW_CACHE ||
                          event.type == PERF_TYPE_SOFTWARE;
  return !is_generic || event.aux_output || (event.sample_type & of_the_instruction) != 0;
}

perf_event_attr fitted_to_filter(const Plan& plan, perf_event_attr event) {
  // A precise sample is of an instruction before the interrupt, and a lock may have changed hands between.
  if (tests_locks(plan) && !needs_precision(event)) event.precise_ip = 0;
  // Any count prevents batches, and this one wakes the reader no more often than before.
  if (may_use_large_pebs(event) && !event.watermark) event.wakeup_events = INT_MAX;
  return event;
}

std::optional<std::string> warn_of_lost_precision(const perf_event_attr& asked, const perf_event_attr& used) {
  if (asked.type == PERF_TYPE_SOFTWARE || asked.precise_ip == used.precise_ip) return std::nullopt;
  return "the event is sampled without :p, so that a sample's address, stack and locks are of one moment";
}

bool is_sampling_event(const perf_event_attr& event) {
  const bool never_overflows = event.type == PERF_TYPE_SOFTWARE && (event.config == PERF_COUNT_SW_DUMMY ||
                                                                    event.config == PERF_COUNT_SW_BPF_OUTPUT);
  return event.sample_period != 0 && !never_overflows;
}

std::vector<std::string> check_event(const Plan& plan, const perf_event_attr& event, bool is_trace_event) {
  for (const Predicate& predicate : plan.predicates) {
    if (predicate.field) check_field(plan, predicate, event, is_trace_event);
  }
  const bool is_clock = event.type == PERF_TYPE_SOFTWARE && event.config <= PERF_COUNT_SW_TASK_CLOCK;
  const bool is_pmus =
      !is_trace_event && event.type != PERF_TYPE_SOFTWARE && event.type != PERF_TYPE_BREAKPOINT;
  std::vector<std::string> warnings;
  if (is_clock) warnings = check_interrupt(plan, "a clock event");
  if (is_pmus && !arch::pmu_interrupt_is_nmi) warnings = check_interrupt(plan, "this processor's PMU");
  if (tests_locks(plan) && event.exclude_kernel && !is_trace_event) {
    warnings.emplace_back("the event excludes the kernel, which is where locks are held");
  }
  if (tests_locks(plan) && event.type != PERF_TYPE_SOFTWARE && event.precise_ip != 0) {
    warnings.emplace_back(
        "a precise sample's address is of an instruction shortly before the locks are tested, so at the edge "
        "of a hold it may lie on the wrong side; an event without :p, such as -e cycles, has no such gap");
  }
  return warnings;
}

}  // namespace lockfilter
