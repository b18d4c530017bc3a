#include "kallsyms/elf_symbols.hpp"

namespace lockfilter::kallsyms {

std::vector<ElfSymbol> elf_symbols(Elf* elf, GElf_Word type, std::uint64_t max_bytes) {
  std::vector<ElfSymbol> symbols;
  GElf_Shdr table{}, names{};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    if (!gelf_getshdr(section, &table) || table.sh_type != type) continue;
    if (!gelf_getshdr(elf_getscn(elf, table.sh_link), &names) || table.sh_size > max_bytes ||
        names.sh_size > max_bytes)
      break;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym entry{};
    for (int i = 0; gelf_getsym(data, i, &entry) != nullptr; ++i) {
      const char* name = elf_strptr(elf, table.sh_link, entry.st_name);
      if (name != nullptr && *name != '\0' && entry.st_shndx != SHN_UNDEF) symbols.push_back({name, entry});
    }
    break;
  }
  return symbols;
}

}  // namespace lockfilter::kallsyms
