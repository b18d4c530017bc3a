// lockfilter why: one snapshot of a machine that is already stuck.
#include "base/text.hpp"
#include "cli/answers.hpp"
#include "cli/cgroup_option.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/supervisor.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/text.hpp"
#include "stalls/sample/live_kernel.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::cli {
namespace {

class WhyCommand : public Command {
 public:
  Description describe() override {
    return {"why",
            "Find what the tasks that are stuck now wait for, and follow each to its root",
            "lockfilter why",
            {{"-p,--pid", "PID,...", "Only the waits of these processes; by default, those of every task",
              tasks_into(target_.processes, "-p")},
             cgroup_option(target_.cgroups),
             system_map_option(system_map_),
             answer_format_option(format_)}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& supervisor) override {
    refuse_binary_on_terminal(format_);
    supervisor.expect_progress(Duration{});
    resolve_cgroups(target_.cgroups);
    check_exists(target_);
    const auto machine = LiveMachine::open(system_map_);
    machine->start_reading_symbols();  // That takes as long as loading the programs.
    const kernel::FollowedTarget followed(target_, *machine);
    stalls::snapshot::BpfReader kernel_reader(machine->kernel().types(), followed);
    kernel_reader.load();
    stalls::snapshot::require_addresses(*machine);
    kernel_reader.use_addresses_of(*machine);

    stalls::sample::LiveKernel kernel(*machine);
    stalls::snapshot::TaskTable table(*machine, kernel_reader, kernel, kernel.object_names(),
                                      stalls::snapshot::Delay::until_stuck);
    table.has_named_target = has_target();
    for (const pid_t pid : target_.processes) kernel.check_for_go(pid, 0);
    const auto snapshot = std::make_shared<const stalls::Snapshot>(take_snapshot(table));
    supervisor.expect_to_await_streams();
    std::vector<std::string> warnings = machine->warnings();
    if (machine->pid_namespace().address != 0) {
      warnings.emplace_back(
          "tasks outside this PID namespace are seen only if a lock names them, and then with the number 0 "
          "and no stack; run in the host's namespace to see them");
    }
    for (const auto& more : {snapshot->warnings, kernel.warnings()})
      warnings.insert(warnings.end(), more.begin(), more.end());
    print_warnings(warnings);
    print({.command = stalls::Report::Command::why, .stuck = find_stuck(snapshot), .warnings = warnings},
          *snapshot);
    return 0;
  }

 private:
  bool has_target() const { return !target_.is_system_wide() || !target_.cgroups.empty(); }

  void print(const stalls::Report& report, const stalls::Snapshot& snapshot) const {
    if (format_ != "text") return print_data(in_format(format_, {&report}, report.warnings));
    if (!report.stuck.empty()) return print_data(text_of(report, {}));
    if (!snapshot.warnings.empty())
      return print_data("nothing that could be followed is stuck; see the warnings\n");
    print_data(
        formatted("{}{}\n", has_target() ? "nothing is stuck in that target" : "nothing is stuck",
                  snapshot.brief_waits > 0
                      ? formatted(": {} waited, but not for long; for such waits, run lockfilter blame",
                                  stalls::plural(snapshot.brief_waits, "task"))
                      : ""));
  }

  kernel::Target target_;
  std::string system_map_, format_;
};

}  // namespace

std::unique_ptr<Command> why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace lockfilter::cli
