#include "profile/perfdata/kernel_functions.hpp"

#include <elf.h>

#include <algorithm>

#include "base/file.hpp"
#include "profile/perfdata/bytes.hpp"

namespace lockfilter::perfdata {
namespace {

/// kallsyms gives no sizes. Past this, the gap before the next symbol is taken for a hole.
constexpr std::uint32_t max_function_size = 64 << 10;

}  // namespace

KernelFunctions KernelFunctions::running() {
  const std::string path = "/proc/kallsyms";
  KernelFunctions functions;
  if (auto text = try_read_file(path); text && !text->empty()) {
    auto symbols = kallsyms::SymbolTable::parse(std::move(*text), path, /*with_generated_code=*/true);
    if (!symbols.addresses_hidden()) functions.symbols_ = std::move(symbols);
  }
  return functions;
}

std::optional<KernelSymbol> KernelFunctions::find(std::uint64_t address) const {
  const kallsyms::Symbol* symbol = symbols_ ? symbols_->containing(address) : nullptr;
  if (symbol == nullptr || !symbol->is_function || address - symbol->address >= max_function_size)
    return std::nullopt;
  return KernelSymbol{symbol->address, std::min(symbol->size, max_function_size), symbol->name};
}

std::uint64_t KernelFunctions::address_of(std::string_view name) const {
  const kallsyms::Symbol* symbol = symbols_ ? symbols_->unique(name) : nullptr;
  return symbol != nullptr ? symbol->address : 0;
}

std::string running_kernel_build_id() {
  const std::string notes = try_read_file("/sys/kernel/notes").value_or("");
  for (Cursor in(notes); in.rest().size() >= sizeof(Elf64_Nhdr);) {
    const auto note = in.get<Elf64_Nhdr>();
    const std::string_view owner = in.text(round_up(note.n_namesz, 4));
    const std::string_view content = in.take(round_up(note.n_descsz, 4)).substr(0, note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner == "GNU") return std::string(content);
  }
  return {};
}

}  // namespace lockfilter::perfdata
