// lockfilter why: one look at a machine that is already stuck.
#include "stalls/sample/live_kernel.hpp"
#include "cli/commands.hpp"
#include "cli/filtering.hpp"
#include "cli/option_values.hpp"
#include "cli/output.hpp"
#include "cli/supervisor.hpp"
#include "filter/attach/old_waits.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/json.hpp"
#include "stalls/output/text.hpp"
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
             system_map_option(system_map_),
             format_option(format_)}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& supervisor) override {
    supervisor.expect_progress(Duration{});
    check_exists(target_);
    const auto machine = LiveMachine::open(system_map_);
    machine->start_reading_symbols();  // That takes as long as loading the programs.
    const session::FollowedTarget followed(target_, *machine);
    why::Viewer viewer(followed);
    viewer.load();
    why::require_addresses(*machine);
    viewer.use(wait_functions_of(*machine));

    blame::LiveKernel kernel(*machine);
    why::Scene scene(*machine, viewer, kernel, kernel.object_names(), why::Patience::until_stuck);
    const auto look = std::make_shared<const waits::Look>(look_at(scene));
    supervisor.expect_to_await_streams();
    std::vector<std::string> warnings = machine->warnings();
    if (machine->pid_namespace().address != 0) {
      warnings.emplace_back(
          "tasks outside this PID namespace are seen only if a lock names them, and then with the number 0 "
          "and no stack; run in the host's namespace to see them");
    }
    for (const auto& more : {look->warnings, kernel.user_stacks().warnings()})
      warnings.insert(warnings.end(), more.begin(), more.end());
    print_warnings(warnings);
    print({.command = waits::Report::Command::why, .stuck = find_stuck(look), .warnings = warnings}, *look);
    return 0;
  }

 private:
  void print(waits::Report report, const waits::Look& look) const {
    if (format_ == "json") return print_data(to_json(std::move(report)));
    if (!report.stuck.empty()) return print_data(text_of(report, {}));
    if (!look.warnings.empty())
      return print_data("nothing that could be followed is stuck; see the warnings\n");
    print_data(concat(target_.is_system_wide() ? "nothing is stuck" : "nothing is stuck in that target",
                      look.brief_waits > 0
                          ? concat(": ", waits::plural(look.brief_waits, "task"),
                                   " waited, but not for long; for such waits, run lockfilter blame")
                          : "",
                      "\n"));
  }

  session::Target target_;
  std::string system_map_, format_;
};

}  // namespace

std::unique_ptr<Command> why_command() { return std::make_unique<WhyCommand>(); }

}  // namespace lockfilter::cli
