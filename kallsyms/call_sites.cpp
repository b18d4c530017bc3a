#include "kallsyms/call_sites.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

namespace lockfilter::kallsyms {
namespace {

using namespace arch;

constexpr Address page_size = LF_SMALLEST_PAGE_SIZE;
/// Text is read in batches, so that memory use does not grow with the kernel.
constexpr Address batch_size = 256 << 10;

/// What follows a call to one of these belongs to another path.
constexpr std::string_view functions_that_never_return[] = {"__stack_chk_fail", "panic", "fortify_panic",
                                                            "__fortify_panic"};

Address end_of(const Symbol& function) {
  // The last function of a module has no symbol after it to end it.
  return function.address + std::min<Address>(function.size > 0 ? function.size : page_size, batch_size);
}

Code part_of(const Code& batch, const Symbol& function) {
  return {batch.bytes.subspan(function.address - batch.address, end_of(function) - function.address),
          function.address, batch.relocation};
}

/// For an instruction of `function` that runs while `holders` have `address`.
void note_accesses(const Instruction& instruction, Registers holders, Address address, const Symbol& function,
                   Findings& findings) {
  if ((holders & instruction.acquires) != 0) findings.acquired[address] = &function;
  if ((holders & instruction.releases) != 0) findings.released.insert(address);
  if ((holders & instruction.accesses) == 0) return;
  findings.mentioned.push_back(address + instruction.added);
  findings.dereferenced.push_back(address + instruction.added);
}

Findings completed(Findings findings) {
  // A spinlock that is only ever tried has no slow path to call.
  static const LockFunction* const trylock =
      &*std::ranges::find(lock_functions(), "_raw_spin_trylock", &LockFunction::name);
  for (const auto& [address, function] : findings.acquired) {
    if (findings.released.contains(address))
      findings.locks.try_emplace(address, 1, CallSite{trylock, function, true});
  }
  std::ranges::sort(findings.mentioned);
  std::ranges::sort(findings.dereferenced);
  std::ranges::sort(findings.unnamed);
  return findings;
}

}  // namespace

bool Findings::mentions(Address begin, Address end) const {
  const auto first = std::ranges::lower_bound(mentioned, begin);
  return first != mentioned.end() && *first < end;
}

CallSiteScanner::CallSiteScanner(const SymbolTable& symbols, const Memory& memory) : memory_(memory) {
  std::unordered_map<std::string_view, const LockFunction*> by_name;
  for (const LockFunction& function : lock_functions()) {
    if (function.lock_class != LF_RCU_WRITE) by_name.emplace(function.name, &function);  // It takes no lock.
  }
  // Init text lies after _etext, and is freed once the kernel has booted.
  const Symbol* text_end = symbols.unique("_etext");
  for (const Symbol& symbol : symbols.all()) {
    const bool is_own = symbol.module.empty();
    if (!symbol.is_function || (is_own && text_end && symbol.address >= text_end->address)) continue;
    if (functions_.empty() || functions_.back()->address != symbol.address) functions_.push_back(&symbol);
    if (symbol.name.starts_with("__ubsan_handle_")) ubsan_handlers_.insert(symbol.address);
    if (std::ranges::count(functions_that_never_return, symbol.name) > 0) dead_ends_.insert(symbol.address);
    if (const auto found = by_name.find(without_lto_suffix(symbol.name)); is_own && found != by_name.end()) {
      lock_functions_.emplace(symbol.address, found->second);
    }
  }
}

bool CallSiteScanner::readable() const {
  return !lock_functions_.empty() && memory_.value_at<std::uint64_t>(lock_functions_.begin()->first);
}

std::vector<std::uint8_t> CallSiteScanner::read(Address begin, Address end) const {
  std::vector<std::uint8_t> bytes(end - begin);
  if (memory_.read(begin, bytes)) return bytes;
  for (Address page = begin, next = 0; page < end && page >= begin; page = next) {
    next = (page | (page_size - 1)) + 1;
    const auto part = std::span(bytes).subspan(page - begin, std::min(next - page, end - page));
    if (!memory_.read(page, part)) std::ranges::fill(part, 0);
  }
  return bytes;
}

template <class Visit>
void CallSiteScanner::each_batch(const Visit& visit) const {
  for (auto first = functions_.begin(); first != functions_.end();) {
    const Address begin = (*first)->address;
    Address end = end_of(**first);
    auto last = first + 1;
    for (; last != functions_.end() && (*last)->address - begin < batch_size; ++last) {
      end = std::max(end, end_of(**last));
    }
    if (end > begin && lf_is_kernel_address(begin)) {
      const auto bytes = read(begin, end);
      visit(std::span(first, last), Code{bytes, begin, memory_.relocation()});
    }
    first = last;
  }
}

Findings CallSiteScanner::everything() const {
  Findings findings;
  each_batch([&](std::span<const Symbol* const> functions, const Code& batch) {
    for (const Symbol* function : functions) scan(*function, part_of(batch, *function), findings);
  });
  return completed(std::move(findings));
}

Findings CallSiteScanner::around(Address begin, Address end) const {
  Findings findings;
  each_batch([&](std::span<const Symbol* const> functions, const Code& batch) {
    const Symbol* scanned = nullptr;
    for (const Address place : processor_.possible_mentions(batch, begin, end)) {
      const Symbol* function = std::ranges::upper_bound(functions, place, {}, &Symbol::address)[-1];
      if (std::exchange(scanned, function) != function) scan(*function, part_of(batch, *function), findings);
    }
  });
  return completed(std::move(findings));
}

Findings CallSiteScanner::in(const Symbol& function) const {
  Findings findings;
  if (end_of(function) < function.address) return findings;
  const auto bytes = read(function.address, end_of(function));
  scan(function, {bytes, function.address, memory_.relocation()}, findings);
  return completed(std::move(findings));
}

void CallSiteScanner::scan(const Symbol& function, const Code& code, Findings& findings) const {
  for (std::size_t offset = 0; const auto instruction = processor_.decode(code, offset);) {
    offset += instruction->length;
    if (instruction->mentioned != 0 && !instruction->is_only_a_page)
      findings.mentioned.push_back(instruction->mentioned);
    if (instruction->dereferences) findings.dereferenced.push_back(instruction->mentioned);
    if (instruction->loaded != 0) follow(function, code, offset, *instruction, findings);
  }
}

/// Follows the address that `load` put in a register down every path, until no register holds it. The same
/// goes for each address that comes of adding a constant to it.
void CallSiteScanner::follow(const Symbol& function, const Code& code, std::size_t offset,
                             const Instruction& load, Findings& findings) const {
  struct Trail {
    std::size_t offset;
    Registers holders;
    Address value;

    auto operator<=>(const Trail&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
  };
  std::vector<Trail> pending{{offset, load.loaded, load.mentioned}};
  std::set<Trail> branches_taken;
  std::set<std::size_t> sums;  // Each is made once, or a loop would lead past the end of its array.
  for (std::size_t steps = 0; !pending.empty() && steps < processor_.longest_trail; ++steps) {
    auto [at, holders, value] = pending.back();
    pending.pop_back();
    const auto instruction = processor_.decode(code, at);
    if (!instruction || instruction->flow == Flow::stop || dead_ends_.contains(instruction->target)) continue;

    const bool stays_inside = instruction->target - code.address < code.bytes.size();
    const bool passes_it =
        (holders & (processor_.argument_register(0) | processor_.argument_register(1))) != 0;
    if (const LockFunction* callee =
            stays_inside || !passes_it ? nullptr : lock_function_called(function, instruction->target)) {
      if ((holders & processor_.argument_register(callee->action == LF_USE_SECOND)) != 0) {
        findings.locks[value].push_back({callee, &function});
      }
    } else if (ubsan_handlers_.contains(instruction->target)) {
      // With CONFIG_UBSAN, as in Debian's 6.18, the compiler's descriptions of its checks lie among the
      // variables.
      if ((holders & processor_.argument_register(0)) != 0) findings.unnamed.push_back(value);
    } else if (instruction->flow == Flow::branch || instruction->flow == Flow::jump) {
      const Trail branch{instruction->target - code.address, holders, value};
      if (branches_taken.insert(branch).second) pending.emplace_back(branch);
    }
    note_accesses(*instruction, holders, value, function, findings);
    const Address sum = value + instruction->added;
    const bool is_copied = (holders & instruction->copied_from) != 0;
    holders =
        (holders & ~instruction->overwritten) | (is_copied && sum == value ? instruction->copied_to : 0);
    if (holders != 0 && instruction->flow != Flow::jump)
      pending.push_back({at + instruction->length, holders, value});
    if (is_copied && sum != value && sums.insert(at).second) {
      findings.mentioned.push_back(sum);
      pending.push_back({at + instruction->length, instruction->copied_to, sum});
    }
  }
}

const LockFunction* CallSiteScanner::lock_function_called(const Symbol& caller, Address target) const {
  if (target == 0) return nullptr;
  if (std::array<std::uint8_t, 16> bytes{}; !caller.module.empty() && memory_.read(target, bytes)) {
    if (const Address beyond = processor_.target_of_veneer({bytes, target})) target = beyond;
  }
  const auto found = lock_functions_.lower_bound(target);
  return found != lock_functions_.end() && processor_.enters(target, found->first) ? found->second : nullptr;
}

}  // namespace lockfilter::kallsyms
