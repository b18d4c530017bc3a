#include "cli/record_summary.hpp"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::cli {
namespace {

std::string format_size(std::uint64_t bytes) {
  return bytes < 1 << 20 ? formatted("{:.1f} KiB", bytes / 0x1p10) : formatted("{:.1f} MiB", bytes / 0x1p20);
}

std::string describe(const record::StackLosses& stacks) {
  const std::pair<std::uint64_t, std::string_view> causes[] = {
      {stacks.too_deep, " too deep"},
      {stacks.unreadable, " unreadable"},
      {stacks.no_caller, " in code that cannot be unwound"},
      {stacks.no_kernel_part, " without the kernel's part"}};
  std::vector<std::string> parts;
  for (const auto& [count, cause] : causes) {
    if (count > 0) parts.push_back(formatted("{}{}", count, cause));
  }
  return "truncated stacks: " + join(parts, ", ");
}

}  // namespace

std::string progress_text(const record::Summary& so_far) {
  return formatted("recording: {:.0f} s, {} samples, {} off the CPU, {} lost, {}", so_far.duration_ns / 1e9,
                   so_far.samples, so_far.intervals, so_far.lost, format_size(so_far.bytes));
}

void print_summary(const record::Summary& summary, const std::string& output) {
  const std::string off_cpu = summary.off_cpu_ns
                                  ? formatted(" and {} intervals off the CPU ({})", summary.intervals,
                                              report::format_time(*summary.off_cpu_ns))
                                  : "";
  print_note(formatted("kept {} of {} samples{} in {}", summary.samples, summary.seen, off_cpu,
                       report::format_time(summary.duration_ns)));
  if (summary.holds) {
    print_note(formatted("{} holds, {} of them still open; {} unmatched ends", *summary.holds,
                         summary.open_holds, summary.unmatched_ends));
  }
  print_note(formatted("{} lost, {} undecided, {} missed, {} throttled", summary.lost + summary.unended,
                       summary.undecided, summary.missed, summary.throttled));
  if (summary.stacks.total() > 0) print_note(describe(summary.stacks));
  if (output == "-") return;
  print_note(formatted("wrote {}; read it with: lockfilter report{}", format_size(summary.bytes),
                       output == "perf.data" ? "" : " -i " + shell_word(output)));
}

Json json_of(const record::Summary& summary) {
  return {{"duration_ns", summary.duration_ns},
          {"seen", summary.seen},
          {"kept", summary.samples},
          {"off_cpu_intervals", summary.intervals},
          {"off_cpu_ns", summary.off_cpu_ns ? Json(*summary.off_cpu_ns) : Json()},
          {"holds", summary.holds ? Json(*summary.holds) : Json()},
          {"open_holds", summary.open_holds},
          {"unmatched_ends", summary.unmatched_ends},
          {"holds_without_stack", summary.holds_without_stack},
          {"lost", summary.lost},
          {"lost_intervals", summary.unended},
          {"lost_task_records", summary.lost_task_records},
          {"skipped_forks", summary.skipped_forks},
          {"skipped_syscalls", summary.skipped_syscalls},
          {"undecided", summary.undecided},
          {"missed", summary.missed},
          {"throttled", summary.throttled},
          {"stacks_too_deep", summary.stacks.too_deep},
          {"stacks_unreadable", summary.stacks.unreadable},
          {"stacks_without_caller", summary.stacks.no_caller},
          {"stacks_without_kernel_part", summary.stacks.no_kernel_part},
          {"bytes", summary.bytes}};
}

}  // namespace lockfilter::cli
