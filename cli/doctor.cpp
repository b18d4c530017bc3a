// lockfilter doctor: tries each feature, and says how to get those that fail. It attaches nothing.
#include <nlohmann/json.hpp>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "filter/compile/internals.hpp"
#include "kernel/checks.hpp"
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::cli {
namespace {

class DoctorCommand : public Command {
 public:
  Description describe() override {
    return {"doctor",
            "Show what works on this kernel with these privileges, and how to get the rest",
            "lockfilter doctor",
            {system_map_option(system_map_), format_option(format_)}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& /*supervisor*/) override {
    const utsname names = kernel_names();
    const Kernel kernel = Kernel::running(system_map_);
    Json results = Json::array();
    Table rows;
    const std::vector<kernel::Check> checks = kernel::check_machine(kernel, stalls::snapshot::all_readers());
    for (const auto& [name, gives, failure] : checks) {
      Json& result = results.emplace_back(
          Json{{"name", name}, {"ok", !failure}, {"gives", gives}, {"cause", {}}, {"hint", {}}});
      rows.push_back({failure ? "NO" : "yes", name, gives});
      if (!failure) continue;
      result.update({{"cause", failure->what()}, {"hint", failure->hint()}});
      rows.push_back({"", "", formatted("  {}", failure->what())});
      if (!failure->hint().empty()) rows.push_back({"", "", "  hint: " + failure->hint()});
    }
    const std::vector<std::string> warnings = Internals::machine(kernel)->warnings();
    print_warnings(warnings);
    if (format_ == "json") {
      print_json({{"kernel", names.release}, {"checks", results}}, warnings);
    } else {
      print_data(formatted("Linux {}\n\n", printable(names.release)));
      print_table(rows);
    }
    return checks.front().failure ? static_cast<int>(checks.front().failure->kind()) : 0;
  }

 private:
  std::string system_map_;
  std::string format_;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace lockfilter::cli
