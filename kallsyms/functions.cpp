#include "kallsyms/functions.hpp"

#include <algorithm>
#include <atomic>
#include <fstream>

#include "base/file.hpp"

namespace lockfilter::kallsyms {
namespace {

/// kallsyms gives no sizes. Past this, the gap before the next symbol is taken for a hole.
constexpr std::uint32_t max_function_size = 64 << 10;

}  // namespace

Functions::Functions(std::shared_ptr<const SymbolTable> symbols)
    : symbols_(std::move(symbols)),
      scheduler_start_(address_of("__sched_text_start")),
      scheduler_end_(address_of("__sched_text_end")),
      locks_start_(address_of("__lock_text_start")),
      locks_end_(address_of("__lock_text_end")) {}

Functions Functions::running() {
  const std::string path = "/proc/kallsyms";
  const std::string text = try_read_file(path).value_or("");
  if (text.empty()) return Functions();
  auto symbols =
      std::make_shared<const SymbolTable>(SymbolTable::parse(text, path, /*with_generated_code=*/true));
  return Functions(symbols->addresses_hidden() ? nullptr : std::move(symbols));
}

Functions Functions::loaded() {
  const std::string path = "/proc/kallsyms";
  std::ifstream file(path);
  std::string text;
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with(']')) text.append(line) += '\n';
  }
  if (text.empty()) return Functions();
  return Functions(
      std::make_shared<const SymbolTable>(SymbolTable::parse(text, path, /*with_generated_code=*/true)));
}

std::optional<Function> Functions::find(Address word) const {
  const Address address = lf_code_address(word);
  const std::atomic_ref recent(recent_[address / 4 % recent_.size()]);
  const Symbol* symbol = recent.load(std::memory_order_relaxed);
  if (symbol == nullptr || symbol == &symbols_->all().back() || address < symbol->address ||
      address >= std::min(symbol->address + symbol->size, symbol[1].address)) {
    symbol = symbols_ ? symbols_->containing(address) : nullptr;
    recent.store(symbol, std::memory_order_relaxed);
  }
  if (symbol == nullptr || !symbol->is_function || address - symbol->address >= max_function_size)
    return std::nullopt;
  return Function{symbol->address, std::min(symbol->size, max_function_size), symbol->name};
}

Address Functions::address_of(std::string_view name) const {
  const Symbol* symbol = symbols_ ? symbols_->unique(name) : nullptr;
  return symbol != nullptr ? symbol->address : 0;
}

bool Functions::mentions(std::span<const __u64> words, std::string_view prefix) const {
  return std::ranges::any_of(
      words, [&](Address word) { return is_waiting_code(word) && name_at(word).starts_with(prefix); });
}

}  // namespace lockfilter::kallsyms
