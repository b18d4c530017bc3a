// lockfilter locks: lists the kernel's static locks.
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/filtering.hpp"

namespace lockfilter::cli {
namespace {

class LocksCommand : public Command {
 public:
  Description describe() override {
    std::vector<Option> options{{"GLOB", "", "Only the names that match, such as '*cgroup*'", &glob_},
                                format_option(format_)};
    kernel_.add_options(options);
    return {"locks", "List the kernel's static locks and their kinds", "lockfilter locks '*cgroup*'",
            options};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& /*supervisor*/) override {
    auto [locks, warnings] = kernel_.open().locks(glob_);
    if (locks.empty()) warnings.push_back(formatted("no lock matches '{}'", glob_));
    print_warnings(warnings);
    if (format_ == "json") {
      print_json({{"locks", to_json(locks)}}, warnings);
    } else if (!locks.empty()) {
      Table rows{{"name", "module", "kind", "address", "evidence"}};
      for (const Lock& lock : locks) {
        rows.push_back({lock.name, lock.module.empty() ? "-" : lock.module, kind_text(lock),
                        hex(*lock.address), formatted("{}: {}", lock.evidence, lock.detail)});
      }
      print_table(rows);
    }
    return 0;
  }

 private:
  std::string glob_ = "*";
  std::string format_;
  KernelChoice kernel_;
};

}  // namespace

std::unique_ptr<Command> locks_command() { return std::make_unique<LocksCommand>(); }

}  // namespace lockfilter::cli
