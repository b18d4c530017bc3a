#include "kallsyms/catalog.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "grammar/lock_names.hpp"
#include "kallsyms/classify.hpp"
#include "kallsyms/evidence.hpp"
#include "kallsyms/well_known_locks.hpp"

namespace lockfilter::kallsyms {
namespace {

using EvidenceByAddress = std::map<Address, std::vector<Evidence>>;

EvidenceByAddress percpu_rwsems_by_counter(const KernelView& kernel) {
  const SymbolTable& symbols = kernel.symbols();
  EvidenceByAddress locks;
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.is_function || !symbol.name.starts_with(percpu_counter_prefix)) continue;
    for (const Symbol* variable :
         symbols.named(without_lto_suffix(symbol.name).substr(percpu_counter_prefix.size()))) {
      if (const auto typed = evidence_from_types(*variable, kernel)) locks[variable->address] = {*typed};
    }
  }
  return locks;
}

/// The same order of evidence as resolve_static_lock(), for all variables at once.
EvidenceByAddress gather_evidence(const KernelView& kernel, const Findings& findings) {
  const SymbolTable& symbols = kernel.symbols();
  const bool realtime = kernel.is_realtime();
  EvidenceByAddress locks;
  for (const auto& [address, sites] : findings.locks) locks[address] = evidence_from_calls(sites, realtime);

  for (auto& [address, typed] : percpu_rwsems_by_counter(kernel)) locks[address] = std::move(typed);
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.is_function || !kernel.is_static(symbol.address) || locks.contains(symbol.address)) continue;
    const auto guess = evidence_from_name(symbol, findings, kernel);
    // Of several names for one address, the list shows only one, and another's suffix is no help to that.
    if (guess && symbols.containing(symbol.address) == &symbol) locks[symbol.address] = {*guess};
  }

  const Types* types = kernel.try_types();
  std::erase_if(locks, [&](const auto& entry) {
    const Symbol* home = symbols.containing(entry.first);
    const bool is_per_cpu = home && types && types->find_per_cpu_variable(home->name);
    return !kernel.is_static(entry.first) || entry.first % 4 != 0 || is_per_cpu ||
           symbols.function_around(entry.first) != nullptr;
  });
  return locks;
}

/// Gives each lock the shortest name that resolves to it.
class Namer {
 public:
  Namer(const KernelView& kernel, const Findings& findings, const EvidenceByAddress& locks)
      : kernel_(kernel), findings_(findings) {
    for (const auto& entry : locks) {
      if (const Symbol* variable = variable_at(entry.first)) namesakes_[variable->name];
    }
    for (const Symbol& symbol : kernel.symbols().all()) {
      const auto found = symbol.is_function ? namesakes_.end() : namesakes_.find(symbol.name);
      if (found != namesakes_.end()) found->second.push_back(symbol.module);
    }
    if (kernel.symbols().lists_variables() || !kernel.try_scanner()) return;
    for (const WellKnownLock& lock : well_known_locks()) {
      if (const auto address = locate(lock, kernel)) well_known_[*address] = lock.name;
    }
  }

  const Symbol* variable_at(Address address) const {
    const Symbol* symbol = kernel_.symbols().containing(address);
    return symbol && !symbol->is_function ? symbol : nullptr;
  }

  /// Nothing if only its address will do.
  std::optional<std::string> name(Address address, LockKind kind) const {
    if (const auto well_known = well_known_.find(address); well_known != well_known_.end())
      return std::string(well_known->second);
    const Symbol* variable = variable_at(address);
    if (!variable || !grammar::can_be_spelled(variable->name) || !grammar::can_be_spelled(variable->module))
      return std::nullopt;
    const auto& homes = namesakes_.at(variable->name);
    if (std::ranges::count(homes, variable->module) > 1) return name_in_function(*variable, address);

    grammar::LockName lock{grammar::LockForm::symbol, std::string(variable->name),
                           std::string(variable->module)};
    if (lock.module.empty() && (homes.size() > 1 || grammar::reads_as_other_lock(lock.name)))
      lock.module = "vmlinux";
    if (address != variable->address || holds_more_than(kind, *variable, findings_, kernel_)) {
      lock.number = address - variable->address;
    }
    return canonical(lock);
  }

 private:
  /// "__lru_add_drain_all::lock"
  std::optional<std::string> name_in_function(const Symbol& variable, Address address) const {
    const std::string_view own = variable.name.substr(0, variable.name.find('.'));
    const auto sites = findings_.locks.find(address);
    if (own == variable.name || sites == findings_.locks.end()) return std::nullopt;
    for (const CallSite& site : sites->second) {
      const std::string_view function = site.caller->name;
      const bool is_a_type_too = kernel_.try_types() && kernel_.try_types()->find_struct(function);
      if (function.find_first_of(".$") == std::string_view::npos && !is_a_type_too &&
          locks_inside(function, own, kernel_) == std::vector{address})
        return formatted("{}::{}", function, own);
    }
    return std::nullopt;
  }

  const KernelView& kernel_;
  const Findings& findings_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> namesakes_;  ///< Their modules.
  std::map<Address, std::string_view> well_known_;
};

std::vector<Lock> describe(const KernelView& kernel, const Findings& findings,
                           const EvidenceByAddress& evidence_by_address, const std::string& glob,
                           std::vector<std::string>& warnings) {
  const Namer namer(kernel, findings, evidence_by_address);
  const auto matches = [&](std::string_view text) {
    return ::fnmatch(glob.c_str(), std::string(text).c_str(), 0) == 0;
  };

  std::vector<Lock> locks;
  for (const auto& [address, uses] : evidence_by_address) {
    const Symbol* variable = namer.variable_at(address);
    const auto symbolic = namer.name(address, uses.front().kind);
    const std::string name = symbolic.value_or(hex(address));
    const std::string_view own_name = variable ? variable->name : std::string_view(name);
    if (!matches(name) && !matches(own_name) && !matches(without_lto_suffix(own_name))) continue;
    if (uses.size() > 1) warnings.push_back(describe_conflict(name, uses));
    for (const Evidence& use : uses) {
      locks.push_back(
          {uses.size() > 1 ? formatted("{} as {}", name, to_string(use.kind)) : name,
           std::string(variable ? variable->module : ""), use.kind, address, use.source,
           variable && !symbolic ? formatted("a \"{}\"; {}", variable->name, use.detail) : use.detail});
    }
  }
  std::ranges::sort(locks, {}, [](const Lock& lock) {
    return std::tuple<bool, std::string_view, std::string_view>(lock.name.starts_with("0x"), lock.module,
                                                                lock.name);
  });
  return locks;
}

}  // namespace

std::vector<Address> static_percpu_rwsems(const KernelView& kernel) {
  const bool by_counter = kernel.symbols().lists_variables();
  std::vector<Address> addresses;
  for (const auto& [address, uses] : by_counter ? percpu_rwsems_by_counter(kernel)
                                                : gather_evidence(kernel, kernel.scanner().everything())) {
    if (uses.front().kind == LockKind::percpu_rwsem) addresses.push_back(address);
  }
  return addresses;
}

std::vector<Lock> list_locks(const KernelView& kernel, const std::string& glob,
                             std::vector<std::string>& warnings) {
  if (!kernel.symbols().lists_variables()) {
    warnings.emplace_back(
        "this kernel lists no variables, as it lacks CONFIG_KALLSYMS_ALL, so most locks appear "
        "by address; --system-map names them");
  }
  if (!kernel.try_scanner()) warnings.push_back(warn_of_no_call_sites(kernel));
  const Findings findings = kernel.try_scanner() ? kernel.scanner().everything() : Findings{};
  return describe(kernel, findings, gather_evidence(kernel, findings), glob, warnings);
}

std::vector<Lock> locks_at(const KernelView& kernel, Address address) {
  const Findings findings =
      kernel.try_scanner() ? kernel.scanner().around(address, address + inspected_bytes) : Findings{};
  EvidenceByAddress evidence = gather_evidence(kernel, findings);
  std::erase_if(evidence, [address](const auto& entry) { return entry.first != address; });
  std::vector<std::string> unused_warnings;
  return describe(kernel, findings, evidence, "*", unused_warnings);
}

}  // namespace lockfilter::kallsyms
