#pragma once

#include <gelf.h>

#include <cstdint>
#include <vector>

namespace lockfilter::kallsyms {

struct ElfSymbol {
  const char* name;  ///< It lives as long as its Elf.
  GElf_Sym entry;
};

/// The symbols defined in the file's table of that type, such as SHT_SYMTAB. None if it has no such table, or
/// if the table or its names take more than `max_bytes`.
std::vector<ElfSymbol> elf_symbols(Elf* elf, GElf_Word type, std::uint64_t max_bytes = UINT64_MAX);

}  // namespace lockfilter::kallsyms
