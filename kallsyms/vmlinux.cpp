#include "kallsyms/vmlinux.hpp"

#include <gelf.h>

#include <array>
#include <cstring>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "kallsyms/elf_symbols.hpp"

namespace lockfilter::kallsyms {
namespace {

/// The first section that `wanted` accepts.
template <class Predicate>
Elf_Scn* find_section(Elf* elf, GElf_Shdr& header, const Predicate& wanted) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    if (gelf_getshdr(section, &header) != nullptr && wanted(header)) return section;
  }
  return nullptr;
}

bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

}  // namespace

bool Vmlinux::is_elf(const std::string& path) {
  std::array<char, SELFMAG> magic{};
  return ::pread(open_for_reading(path).get(), magic.data(), magic.size(), 0) == SELFMAG &&
         std::memcmp(magic.data(), ELFMAG, SELFMAG) == 0;
}

Vmlinux::Vmlinux(std::string path) : path_(std::move(path)) {
  const auto reject = [this](std::string_view cause) {
    throw usage_error(formatted("{} {}", path_, cause),
                      "give an uncompressed vmlinux; Debian's is in linux-image-$(uname -r)-dbg");
  };
  if (!is_elf(path_)) reject("is not an ELF file");
  elf_version(EV_CURRENT);
  const auto fd = std::make_shared<Fd>(open_for_reading(path_));
  elf_ = {elf_begin(fd->get(), ELF_C_READ_MMAP, nullptr), [fd](Elf* elf) { elf_end(elf); }};

  std::size_t size = 0;
  const char* bytes = elf_ ? elf_rawfile(elf_.get(), &size) : nullptr;
  GElf_Ehdr elf_header{};
  if (bytes == nullptr || gelf_getehdr(elf_.get(), &elf_header) == nullptr) reject("is truncated");
  file_ = {bytes, size};
  processor_ = arch::processor_for(elf_header.e_machine);
  if (processor_ == nullptr) reject("is not for x86-64 or arm64");

  GElf_Shdr header{};
  const auto is_cut = [size](const GElf_Shdr& section) {
    return section.sh_type != SHT_NOBITS && !fits(section.sh_offset, section.sh_size, size);
  };
  if (!fits(elf_header.e_shoff, elf_header.e_shnum * sizeof header, size) ||
      find_section(elf_.get(), header, is_cut)) {
    reject("is truncated");
  }
  const auto is_kernel_text = [](const GElf_Shdr& section) { return lf_is_kernel_address(section.sh_addr); };
  if (!find_section(elf_.get(), header, is_kernel_text)) reject("is not a Linux kernel");
  text_address_ = header.sh_addr;
}

SymbolTable Vmlinux::symbols() const {
  std::vector<Symbol> symbols;
  for (const auto& [name, entry] : elf_symbols(elf_.get(), SHT_SYMTAB)) {
    GElf_Shdr home{};
    if (is_function_prefix(name) || gelf_getshdr(elf_getscn(elf_.get(), entry.st_shndx), &home) == nullptr ||
        (home.sh_flags & SHF_ALLOC) == 0) {
      continue;
    }
    const bool is_function = (home.sh_flags & SHF_EXECINSTR) != 0;
    symbols.push_back(
        {entry.st_value, name, "", is_function ? 0 : static_cast<std::uint32_t>(entry.st_size), is_function});
  }
  if (symbols.empty()) {
    throw usage_error(path_ + " is stripped of its symbols", "add --kallsyms, with that kernel's System.map");
  }
  return {std::move(symbols), {elf_}};
}

std::string_view Vmlinux::section(std::string_view name) const {
  std::size_t names = 0;
  elf_getshdrstrndx(elf_.get(), &names);
  GElf_Shdr header{};
  const bool found = find_section(elf_.get(), header, [&](const GElf_Shdr& candidate) {
    const char* candidate_name = elf_strptr(elf_.get(), names, candidate.sh_name);
    return candidate.sh_type != SHT_NOBITS && candidate_name != nullptr && name == candidate_name;
  });
  return found ? file_.substr(header.sh_offset, header.sh_size) : "";
}

bool Vmlinux::read(Address address, std::span<std::uint8_t> bytes) const {
  address -= slide_;
  GElf_Shdr header{};
  const bool found = find_section(elf_.get(), header, [&](const GElf_Shdr& candidate) {
    return candidate.sh_type == SHT_PROGBITS && (candidate.sh_flags & SHF_ALLOC) != 0 &&
           fits(address - candidate.sh_addr, bytes.size(), candidate.sh_size);
  });
  if (found) std::memcpy(bytes.data(), &file_[header.sh_offset + address - header.sh_addr], bytes.size());
  return found;
}

}  // namespace lockfilter::kallsyms
