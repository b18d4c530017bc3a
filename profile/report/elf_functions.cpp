#include "profile/report/elf_functions.hpp"

#include <algorithm>
#include <tuple>

#include "base/errors.hpp"
#include "profile/report/file_search.hpp"

namespace lockfilter::report {

ElfFunctions::ElfFunctions(Fd file, const std::string& path, const Naming& naming) {
  Session session(dwfl_begin(&debug_file_search(naming)), dwfl_end);
  Dwfl_Module* module = dwfl_report_elf(session.get(), path.c_str(), path.c_str(), file.get(), 0, true);
  if (module == nullptr)
    throw Error(ErrorKind::failure, formatted("cannot read {}: {}", path, dwfl_errmsg(-1)));
  file.release();  // The session closes it.
  dwfl_report_end(session.get(), nullptr, nullptr);

  GElf_Addr bias = 0, address = 0;
  Elf* elf = dwfl_module_getelf(module, &bias);
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD)
      segments_.push_back({segment.p_offset, segment.p_filesz, segment.p_vaddr + bias});
  }

  const int count = dwfl_module_getsymtab(module);
  for (int i = 0; i < count; ++i) {
    GElf_Sym symbol{};
    const char* name = dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      functions_.push_back({address, symbol.st_size, name});
    }
  }
  // Of the names for one address, the plainest comes last, where name_at() finds it.
  std::ranges::sort(functions_, {}, [](const Function& function) {
    return std::tuple(function.address, ~function.name.find_first_not_of('_'), ~function.name.size());
  });

  if (Dwarf* dwarf = naming.lines ? dwfl_module_getdwarf(module, &dwarf_bias_) : nullptr) {
    lines_.emplace(dwarf);
    session_ = std::move(session);
  }
}

std::optional<std::uint64_t> ElfFunctions::address_of(std::uint64_t file_offset) const {
  const auto segment = std::ranges::find_if(segments_, [&](const Segment& candidate) {
    return file_offset - candidate.file_offset < candidate.size;
  });
  if (segment == segments_.end()) return {};
  return file_offset - segment->file_offset + segment->address;
}

std::vector<SourceLine> ElfFunctions::lines_at(std::uint64_t file_offset) const {
  const auto address = address_of(file_offset);
  return lines_ && address ? lines_->at(*address - dwarf_bias_) : std::vector<SourceLine>{};
}

std::string ElfFunctions::name_at(std::uint64_t file_offset) const {
  const std::uint64_t address = address_of(file_offset).value_or(~std::uint64_t{0});
  const auto next = std::ranges::upper_bound(functions_, address, {}, &Function::address);
  if (next == functions_.begin() || address - next[-1].address >= next[-1].size) return {};
  return demangled(next[-1].name);
}

}  // namespace lockfilter::report
