// lockfilter doctor: tries each feature, and says how to get those that fail. It attaches nothing.
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "base/perf_event_open.hpp"
#include "base/privilege.hpp"
#include "base/system_error.hpp"
#include "cli/commands.hpp"
#include "cli/filtering.hpp"
#include "filter/attach/live_machine.hpp"
#include "filter/compile/internals.hpp"

namespace lockfilter::cli {
namespace {

struct Check {
  std::string name;
  std::string gives;  ///< What depends on it.
  std::function<void()> attempt;
};

void open_own_event(std::uint32_t type, const std::string& what, const std::string& if_absent) {
  if (perf_event_open({.type = type, .sample_period = 1'000'000, .disabled = 1}, 0, -1)) return;
  if (errno == EACCES || errno == EPERM || errno == EMFILE)
    throw event_error(errno, "cannot open perf events");
  throw Error(ErrorKind::unsupported, "this machine has no " + what, if_absent);
}

std::vector<Check> all_checks(const Kernel& kernel) {
  const LiveMachine& machine = LiveMachine::from(*Internals::machine(kernel));
  const auto compiles = [&kernel](const char* filter) {
    return [&kernel, filter] { compile(filter, kernel); };
  };
  const auto lists_variables = [&machine] {
    if (machine.kernel().symbols().lists_variables()) return;
    throw Error(ErrorKind::unsupported,
                "this kernel lacks CONFIG_KALLSYMS_ALL, so only famous locks have names",
                "give its System.map or vmlinux with --system-map");
  };
  const auto allows_hooks = [&machine] {
    machine.memory();
    if (const auto refusal = machine.hook_refusal()) {
      throw Error(ErrorKind::unsupported, *refusal,
                  "use a kernel whose policy allows them; the rest works without");
    }
  };
  return {
      {"filters", "fields, mmap_lock:W, current->... paths",
       [&kernel] { Filter(compile("lock_held(mmap_lock):W", kernel)); }},
      {"perf events", "record and blame",
       [] { open_own_event(PERF_TYPE_SOFTWARE, "perf events", "it needs CONFIG_PERF_EVENTS"); }},
      {"PMU", "samples where interrupts are off",
       [] {
         open_own_event(PERF_TYPE_HARDWARE, "hardware counters", "cpu-clock does for all but such spinlocks");
       }},
      {"addresses", "locks by name", [&machine] { machine.kernel().symbols(); }},
      {"variables", "a name for every static lock", lists_variables},
      {"call sites", "the kind of any static lock", [&machine] { machine.kernel().scanner(); }},
      {"context", "context == ...", compiles("context == task")},
      {"RCU readers", "rcu:R, rcu-trace", compiles("lock_held(rcu):R || lock_held(rcu-trace)")},
      {"cgroups", "cgroup == ...", compiles("cgroup == /")},
      {"contention", "lock_blocking, lock_waiting, blame", compiles("lock_waiting(any)")},
      {"mmap_lock readers", "mmap_lock:R, mmap_lock@any", compiles("lock_held(mmap_lock@any)")},
      {"function hooks", "readers, spinlocks, semaphores, srcu, kinds", allows_hooks},
      {"slab caches", "&dentry", compiles("lock_held(&dentry)")},
  };
}

class DoctorCommand : public Command {
 public:
  Description describe() override {
    return {"doctor",
            "Show what works on this kernel with these privileges, and how to get the rest",
            "lockfilter doctor",
            {system_map_option(system_map_), format_option(format_)}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& /*supervisor*/) override {
    utsname names{};
    ::uname(&names);
    const Kernel kernel = Kernel::running(system_map_);
    Json results = Json::array();
    Table rows;
    int status = 0;
    for (const Check& check : all_checks(kernel)) {
      Json& result = results.emplace_back(
          Json{{"name", check.name}, {"ok", true}, {"gives", check.gives}, {"cause", {}}, {"hint", {}}});
      try {
        check.attempt();
        rows.push_back({"yes", check.name, check.gives});
      } catch (const Error& error) {
        const std::string hint =
            error.hint() == see_doctor ? "use a kernel that has it; the rest works without" : error.hint();
        result.update({{"ok", false}, {"cause", error.what()}, {"hint", hint}});
        rows.insert(rows.end(), {{"NO", check.name, check.gives}, {"", "", concat("  ", error.what())}});
        if (!hint.empty()) rows.push_back({"", "", "  hint: " + hint});
        if (results.size() == 1) status = static_cast<int>(error.kind());  // Nothing works without the first.
      }
    }
    const std::vector<std::string> warnings = Internals::machine(kernel)->warnings();
    print_warnings(warnings);
    if (format_ == "json") {
      print_json({{"kernel", names.release}, {"checks", results}}, warnings);
    } else {
      print_data(concat("Linux ", printable(names.release), "\n\n"));
      print_table(rows);
    }
    return status;
  }

 private:
  std::string system_map_;
  std::string format_;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace lockfilter::cli
