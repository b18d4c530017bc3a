#include "kallsyms/classify.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "grammar/lock_names.hpp"
#include "kallsyms/evidence.hpp"
#include "kallsyms/well_known_locks.hpp"

namespace lockfilter::kallsyms {
namespace {

using grammar::LockName;

struct Place {
  Address address = 0;
  const Symbol* variable = nullptr;  ///< The one that it lies in, if known.
};

[[noreturn]] void refuse(const std::string& cause, std::string hint) {
  throw usage_error(cause, std::move(hint));
}

std::string_view home_of(const Symbol& symbol) { return symbol.module.empty() ? "vmlinux" : symbol.module; }

std::vector<std::string_view> reserved_words() {
  return transformed<std::string_view>(grammar::lock_words(), &grammar::LockWord::name);
}

Place locate_without_variables(const LockName& name, const KernelView& kernel) {
  std::vector<std::string_view> known = reserved_words();
  for (const WellKnownLock& lock : well_known_locks()) {
    if (lock.name != name.name) {
      known.push_back(lock.name);
    } else if (const auto address = locate(lock, kernel)) {
      return {*address + name.number.value_or(0)};
    }
  }
  if (const std::string hint = did_you_mean(name.name, known); !hint.empty()) {
    refuse(formatted("no lock is known as {}", name.name),
           hint + " If not, --system-map gives every lock a name");
  }
  throw unsupported_error(
      formatted("cannot find {}: this kernel lists no variables, as it lacks CONFIG_KALLSYMS_ALL", name.name),
      "give its System.map or vmlinux with --system-map, or take an address from lockfilter locks");
}

[[noreturn]] void refuse_missing(const LockName& name, const SymbolTable& symbols) {
  std::vector<std::string_view> names = reserved_words();
  bool module_exists = name.module.empty();
  for (const Symbol& symbol : symbols.all()) {
    const bool in_scope = name.module.empty() || name.module == home_of(symbol);
    module_exists |= in_scope;
    if (in_scope && !symbol.is_function) names.push_back(symbol.name);
  }
  if (!module_exists) refuse(formatted("no module {} is loaded", name.module), "load it first");
  refuse(formatted("no symbol {}{}{}", name.name, name.module.empty() ? "" : " in ", name.module),
         did_you_mean(name.name, names, "lockfilter locks lists the names"));
}

[[noreturn]] void refuse_ambiguous(const LockName& name, const std::vector<const Symbol*>& variables) {
  std::vector<std::string> places;
  places.reserve(variables.size());
  for (const Symbol* variable : variables)
    places.push_back(formatted("{} in {}", hex(variable->address), home_of(*variable)));
  refuse(formatted("{} variables are named {}: {}", variables.size(), name.name, join(places, ", ")),
         formatted("give an address or MODULE:{}; lockfilter locks {} shows who takes each", name.name,
                   name.name));
}

Place locate_symbol(const LockName& name, const KernelView& kernel) {
  const SymbolTable& symbols = kernel.symbols();
  std::vector<const Symbol*> found = symbols.named(name.name);
  std::erase_if(found, [&](const Symbol* s) { return !name.module.empty() && name.module != home_of(*s); });
  const bool names_function = std::erase_if(found, [](const Symbol* s) { return s->is_function; }) > 0;
  if (found.empty() && names_function) {
    refuse(name.name + " is a function, not a lock",
           "lockfilter locks lists each lock with a function that takes it");
  }
  if (found.empty() && !symbols.lists_variables()) return locate_without_variables(name, kernel);
  if (found.empty()) refuse_missing(name, symbols);
  if (found.size() > 1) refuse_ambiguous(name, found);

  const Symbol& variable = *found.front();
  const Types* types = variable.module.empty() ? kernel.try_types() : nullptr;
  if (!lf_is_kernel_address(variable.address) || (types && types->find_per_cpu_variable(name.name))) {
    refuse(name.name + " is a per-CPU variable, so it has no one address",
           "use its kind, such as spinlock, or rq_lock");
  }
  const Address offset = name.number.value_or(0);
  if (offset > 0 && variable.size > 0 && offset >= variable.size) {
    refuse(formatted("{} has at most {} bytes", name.name, variable.size), "give an offset inside it");
  }
  return {variable.address + offset, &variable};
}

Place locate_address(const LockName& name, const KernelView& kernel) {
  const Address address = *name.number;
  if (!lf_is_kernel_address(address))
    refuse(hex(address) + " is not a kernel address", "those start with 0xff");
  if (!kernel.is_static(address) || (name.kind && !kernel.try_symbols())) return {address};
  if (const Symbol* function = kernel.symbols().function_around(address)) {
    refuse(formatted("{} is in the function {}, not a lock", hex(address), function->name),
           "lockfilter locks lists them");
  }
  const Symbol* symbol = kernel.symbols().containing(address);
  return {address, symbol && !symbol->is_function ? symbol : nullptr};
}

void note_interrupts(const std::vector<CallSite>& sites, StaticLock& lock) {
  unsigned ever_on = 0;
  for (const CallSite& site : sites) {
    if (!site.callee->acquires()) continue;
    (site.callee->disables_interrupts ? lock.interrupts_ever_off : ever_on) |=
        LF_BIT(site.callee->lock_class);
  }
  lock.interrupts_always_off = lock.interrupts_ever_off & ~ever_on;
}

Evidence check_stated(LockKind kind, const std::vector<Evidence>& known, const std::string& subject) {
  if (!known.empty() && std::ranges::count(known, kind, &Evidence::kind) == 0) {
    refuse(formatted("the kernel uses {} as a {}: {}", subject, to_string(known[0].kind), known[0].detail),
           formatted("leave out 'as {}'", to_string(kind)));
  }
  return {kind, "stated", known.empty() ? "nothing confirms it" : "the kernel agrees"};
}

}  // namespace

std::vector<Address> locks_inside(std::string_view function, std::string_view variable,
                                  const KernelView& kernel) {
  const Symbol* home = kernel.try_scanner() ? kernel.symbols().unique(function) : nullptr;
  if (!home || !home->is_function) return {};
  std::vector<Address> found;
  for (const auto& [address, sites] : kernel.scanner().in(*home).locks) {
    const Symbol* symbol = kernel.symbols().containing(address);
    if (symbol && symbol->address == address && symbol->name.starts_with(formatted("{}.", variable)))
      found.push_back(address);
  }
  return found;
}

StaticLock resolve_static_lock(const LockName& name, const KernelView& kernel,
                               std::vector<std::string>& warnings) {
  const bool by_symbol = name.form == grammar::LockForm::symbol;
  const auto [address, variable] = by_symbol ? locate_symbol(name, kernel) : locate_address(name, kernel);
  const std::string subject = canonical(LockName{name.form, name.name, name.module, name.number});
  if (address % 4 != 0) refuse(subject + " is not aligned as a lock would be", "check the last digit");
  const bool at_start = variable && variable->address == address;

  StaticLock result;
  Findings findings;
  std::vector<Evidence> known;
  if (const auto typed = at_start ? evidence_from_types(*variable, kernel) : std::nullopt) {
    known = {*typed};
  } else if (kernel.is_static(address) && kernel.try_scanner()) {
    const Address extent = at_start ? std::clamp<Address>(variable->size, 1, inspected_bytes) : 1;
    findings = kernel.scanner().around(address, address + extent);
    known = evidence_from_calls(findings.locks[address], kernel.is_realtime());
    note_interrupts(findings.locks[address], result);
  } else if (kernel.is_static(address) && !name.kind) {
    warnings.push_back(warn_of_no_call_sites(kernel));
  }

  if (name.kind) known = {check_stated(*name.kind, known, subject)};
  const std::string state_it = formatted("if you know its kind, state it: {} as mutex", subject);
  if (known.size() > 1) refuse(describe_conflict(subject, known), state_it);
  if (const auto guess =
          known.empty() && at_start ? evidence_from_name(*variable, findings, kernel) : std::nullopt) {
    known = {*guess};
    warnings.push_back(
        formatted("{} is taken for a {} only because {}", subject, to_string(guess->kind), guess->detail));
  }
  if (known.empty()) {
    const bool unread = kernel.is_static(address) && !kernel.try_scanner();
    refuse(formatted("{} is not known to be a lock{}", subject,
                     unread ? ", and " + kernel.why_no_scanner() : ""),
           state_it);
  }

  const Evidence& evidence = known.front();
  if (at_start && by_symbol && !name.number && holds_more_than(evidence.kind, *variable, findings, kernel)) {
    warnings.push_back(formatted("{} is more than a lock; using the {} at its start, {}+0", subject,
                                 to_string(evidence.kind), subject));
  }
  result.lock = {canonical(name), std::string(variable ? variable->module : ""),
                 evidence.kind,   address,
                 evidence.source, evidence.detail};
  return result;
}

}  // namespace lockfilter::kallsyms
