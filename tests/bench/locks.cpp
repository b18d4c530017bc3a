// Holds the locks that lockfilter listed on a running kernel against that kernel's DWARF.
// usage: locks_bench VMLINUX KALLSYMS LOCKS_JSON
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kallsyms/symbol_file.hpp"
#include "kallsyms/vmlinux.hpp"
#include "lockfilter/lockfilter.hpp"

namespace lockfilter {
namespace {

using kallsyms::Address;
using KindByAddress = std::map<Address, std::string>;

class DwarfLocks {
 public:
  DwarfLocks(const std::string& vmlinux, bool realtime) {
    kinds_["raw_spinlock"] = realtime ? "raw-spinlock" : "spinlock";
    const Fd file = open_for_reading(vmlinux);
    const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{dwarf_begin(file.get(), DWARF_C_READ), dwarf_end};
    Dwarf_Die root;
    for (Dwarf_CU* unit = nullptr;
         dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
      visit_children(root);
    }
  }

  KindByAddress variables;  ///< Variables that are a lock.
  KindByAddress members;    ///< Locks inside other variables: the outermost, where they nest.

 private:
  static std::optional<Dwarf_Die> type_of(Dwarf_Die die) {
    Dwarf_Attribute attribute;
    if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &die) == nullptr)
      return std::nullopt;
    return die;
  }

  template <class Visit>
  static void each_child(Dwarf_Die parent, const Visit& visit) {
    Dwarf_Die child;
    for (bool more = dwarf_child(&parent, &child) == 0; more; more = dwarf_siblingof(&child, &child) == 0)
      visit(child);
  }

  void visit_children(Dwarf_Die scope) {
    each_child(scope, [this](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) visit_children(die);
      Dwarf_Attribute location;
      Dwarf_Op* operations = nullptr;
      std::size_t count = 0;
      if (tag == DW_TAG_variable &&
          dwarf_getlocation(dwarf_attr(&die, DW_AT_location, &location), &operations, &count) == 0 &&
          count == 1 && operations->atom == DW_OP_addr && lf_is_kernel_address(operations->number)) {
        note(type_of(die), operations->number, variables);
      }
    });
  }

  void note(std::optional<Dwarf_Die> type, Address address, KindByAddress& locks) {
    const int tag = type ? dwarf_tag(&*type) : DW_TAG_pointer_type;
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) return;
    const char* name = dwarf_diename(&*type);
    if (const auto kind = kinds_.find(name ? name : ""); kind != kinds_.end()) {
      locks[address] = kind->second;
    } else if (name && name == std::string_view("qspinlock")) {
      members[address] = "spinlock";  // An arch_spinlock_t, which has call sites only where all are inlined.
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_union_type) {
      each_child(*type, [&](Dwarf_Die member) {
        Dwarf_Attribute attribute;
        Dwarf_Word offset = 0;
        dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &offset);
        if (dwarf_tag(&member) == DW_TAG_member) note(type_of(member), address + offset, members);
      });
    } else if (tag == DW_TAG_array_type) {
      auto element = type_of(*type);
      Dwarf_Word size = 0, element_size = 0;
      if (dwarf_aggregate_size(&*type, &size) != 0 || dwarf_aggregate_size(&*element, &element_size) != 0)
        return;
      for (Dwarf_Word i = 0; i < 16 && i * element_size < size; ++i)
        note(element, address + i * element_size, members);
    } else {
      note(type_of(*type), address, locks);
    }
  }

  std::map<std::string, std::string> kinds_{
      {"mutex", "mutex"},         {"rt_mutex", "rt-mutex"},
      {"rw_semaphore", "rwsem"},  {"percpu_rw_semaphore", "percpu-rwsem"},
      {"semaphore", "semaphore"}, {"spinlock", "spinlock"},
      {"rwlock_t", "rwlock"},     {"srcu_struct", "srcu"}};
};

/// Our rewrite of the rule in perf's patches: a suffix, or a percpu-rwsem's counter.
KindByAddress by_suffix(const kallsyms::SymbolTable& symbols) {
  const std::vector<std::pair<std::string, std::string>> suffixes{
      {"rt_mutex", "rt-mutex"}, {"_mutex", "mutex"},       {"_rwsem", "rwsem"},
      {"_rwlock", "rwlock"},    {"_spinlock", "spinlock"}, {"_srcu", "srcu"}};
  KindByAddress locks;
  for (const kallsyms::Symbol& symbol : symbols.all()) {
    if (symbol.is_function || !symbol.module.empty()) continue;
    constexpr std::string_view counter = "__percpu_rwsem_rc_";
    if (const auto* lock =
            symbol.name.starts_with(counter) ? symbols.unique(symbol.name.substr(counter.size())) : nullptr) {
      locks[lock->address] = "percpu-rwsem";
    }
    for (const auto& [suffix, kind] : suffixes) {
      if (symbol.name.ends_with(suffix) && !symbol.name.starts_with("__"))
        locks.emplace(symbol.address, kind);
    }
  }
  return locks;
}

void score(std::string_view method, const KindByAddress& claims, const DwarfLocks& truth, Address slide,
           const kallsyms::SymbolTable& symbols) {
  std::size_t right = 0, inside = 0;
  std::vector<std::string_view> wrong, no_lock, missed;
  const auto name_at = [&](Address address) {
    return symbols.containing(address) ? symbols.containing(address)->name : "?";
  };
  for (const auto& [address, kind] : claims) {
    const bool is_variable = truth.variables.contains(address - slide);
    const KindByAddress& locks = is_variable ? truth.variables : truth.members;
    if (const auto found = locks.find(address - slide); found == locks.end()) {
      no_lock.push_back(name_at(address));
    } else if (found->second != kind) {
      wrong.push_back(name_at(address));
    } else {
      ++(is_variable ? right : inside);
    }
  }
  for (const auto& lock : truth.variables) {
    if (!claims.contains(lock.first + slide)) missed.push_back(name_at(lock.first + slide));
  }
  const auto few = [](const auto& names) {
    return names.empty() || names.size() > 20 ? "" : " (" + join(names, " ") + ")";
  };
  fmt::print(
      "  {:<11} right {} of {} ({:.1f}%), wrong {}{}, missed {}{}; also {} inside variables, and {} "
      "non-locks{}\n",
      method, right, truth.variables.size(), 100.0 * right / truth.variables.size(), wrong.size(), few(wrong),
      missed.size(), few(missed), inside, no_lock.size(), few(no_lock));
}

/// Nothing if neither test takes it. A spinlock that is inlined has no function for lock_held to hook.
std::optional<Lock> resolve(const std::string& name, const Kernel& kernel) {
  for (const std::string& filter :
       {formatted("lock_held({}):W", name), formatted("lock_waiting({})", name)}) {
    try {
      return compile(filter, kernel).locks().at(0);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) fmt::print("  {}: {}\n", filter, error.what());
    }
  }
  return std::nullopt;
}

void compare_with_dwarf(const KernelFiles& files, const std::string& listing) {
  const kallsyms::SymbolTable booted = kallsyms::read_symbol_list(files.kallsyms);
  const kallsyms::Vmlinux vmlinux(files.vmlinux);
  const kallsyms::SymbolTable& image = vmlinux.symbols();
  const Address slide = slide_between(booted, image, files.vmlinux);
  DwarfLocks truth(files.vmlinux, booted.unique("rt_spin_lock") != nullptr);
  // On arm64, and since 6.15 on x86-64, per-CPU variables have kernel addresses too.
  std::erase_if(truth.variables, [&](const auto& lock) {
    return lock.first >= image.unique("__per_cpu_start")->address &&
           lock.first < image.unique("__per_cpu_end")->address;
  });

  const Kernel kernel = Kernel::from_files(files);
  const auto document = nlohmann::json::parse(read_file(listing));
  KindByAddress listed;
  std::size_t compiled = 0;
  for (const auto& lock : document["locks"]) {
    const Address address = std::stoull(lock["address"].get<std::string>(), nullptr, 16);
    if (!lock["module"].is_null()) continue;
    listed[address] = lock["kind"];
    const std::optional<Lock> resolved = resolve(lock["name"], kernel);
    compiled += resolved && resolved->address == address && to_string(*resolved->kind) == listed[address];
  }
  score("lockfilter", listed, truth, slide, booted);
  score("suffixes", by_suffix(booted), truth, slide, booted);
  fmt::print("  {} of the {} listed names compile to the same lock\n", compiled, listed.size());
}

}  // namespace
}  // namespace lockfilter

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: locks_bench VMLINUX KALLSYMS LOCKS_JSON");
  lockfilter::compare_with_dwarf({.kallsyms = argv[2], .vmlinux = argv[1]}, argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
