#include "profile/unwind/binary_file.hpp"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>

#include "arch/instruction.hpp"
#include "base/errors.hpp"
#include "profile/perfdata/format.hpp"

namespace lockfilter::unwind {
namespace {

constexpr std::uint32_t pt_gnu_sframe = 0x6474e554;

struct statx cached_status(int fd) {
  struct statx status {};
  ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME, &status);
  return status;
}

/// A count that does not fit in the header has no bound, and libelf allocates for each entry at once.
bool has_extended_numbering(int fd) {
  const auto has = [fd]<class Header>(Header header, int elf_class) {
    return ::pread(fd, &header, sizeof header, 0) == sizeof header &&
           std::string_view(ELFMAG) == std::string_view(reinterpret_cast<char*>(header.e_ident), SELFMAG) &&
           header.e_ident[EI_CLASS] == elf_class &&
           (header.e_phnum == PN_XNUM || (header.e_shnum == 0 && header.e_shoff != 0));
  };
  return has(Elf64_Ehdr{}, ELFCLASS64) || has(Elf32_Ehdr{}, ELFCLASS32);
}

}  // namespace

BinaryFile::BinaryFile(Fd file)
    : file_(std::move(file)), opened_as_(cached_status(fd())), elf_(nullptr, elf_end) {
  layout_.is_too_large = has_extended_numbering(fd());
  elf_version(EV_CURRENT);
  if (!layout_.is_too_large) elf_.reset(elf_begin(fd(), ELF_C_READ, nullptr));
  GElf_Ehdr header;
  if (!gelf_getehdr(elf_.get(), &header)) return;
  layout_.is_too_large = !tables_fit();
  if (layout_.is_too_large) return;

  const void* id = nullptr;
  if (const ssize_t length = dwelf_elf_gnu_build_id(elf_.get(), &id); length > 0)
    layout_.build_id.assign(static_cast<const char*>(id),
                            std::min<std::size_t>(length, perfdata::max_build_id_size));
  if (header.e_machine != arch::processor.elf_machine || header.e_ident[EI_CLASS] != ELFCLASS64) return;

  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment); ++i) {
    const Segment place{segment.p_offset, segment.p_filesz, segment.p_vaddr};
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X)) layout_.code.push_back(place);
    if (segment.p_type == pt_gnu_sframe) layout_.sframe = place;
  }
  // Only GNU ld gives the section a segment of its own.
  if (const auto section = find_section(".sframe")) layout_.sframe = section;
  layout_.plt = find_section(".plt").value_or(Segment{});
  layout_.plt_sec = find_section(".plt.sec").value_or(Segment{});
  layout_.plt_got = find_section(".plt.got").value_or(Segment{});
  layout_.entry = header.e_entry;
}

// A sparse file can claim any size at no cost to its owner.
bool BinaryFile::tables_fit() const {
  std::uint64_t total = 0;
  const auto fits = [&total](std::uint64_t size) {
    return size <= largest_table && (total += size) <= largest_table;
  };
  bool has_eh_frame = false;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment); ++i) {
    has_eh_frame |= segment.p_type == PT_GNU_EH_FRAME;
    const bool is_read =
        segment.p_type == PT_NOTE || segment.p_type == PT_GNU_EH_FRAME || segment.p_type == pt_gnu_sframe;
    if (is_read && !fits(segment.p_filesz)) return false;
  }
  std::size_t names = 0;
  elf_getshdrstrndx(elf_.get(), &names);
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr; gelf_getshdr(section = elf_nextscn(elf_.get(), section), &header);) {
    if (header.sh_type != SHT_NOTE && elf_ndxscn(section) != names) continue;
    if ((header.sh_flags & SHF_COMPRESSED) != 0 || !fits(header.sh_size)) return false;
  }
  // Without section headers, libdw takes .eh_frame to go on to the end of the file.
  const Segment unnamed{.size = has_eh_frame ? size() : 0};
  return fits(find_section(".eh_frame").value_or(unnamed).size) &&
         fits(find_section(".eh_frame_hdr").value_or(Segment{}).size) &&
         fits(find_section(".sframe").value_or(Segment{}).size);
}

std::optional<BinaryFile::Segment> BinaryFile::find_section(std::string_view name) const {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf_.get(), &names) != 0) return std::nullopt;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    GElf_Shdr header;
    const char* its =
        gelf_getshdr(section, &header) ? elf_strptr(elf_.get(), names, header.sh_name) : nullptr;
    if (its && its == name) return Segment{header.sh_offset, header.sh_size, header.sh_addr};
  }
  return std::nullopt;
}

bool BinaryFile::overwritten() const {
  const struct statx now = cached_status(fd());
  return now.stx_size != opened_as_.stx_size || now.stx_mtime.tv_sec != opened_as_.stx_mtime.tv_sec ||
         now.stx_mtime.tv_nsec != opened_as_.stx_mtime.tv_nsec;
}

std::string BinaryFile::read(const Segment& segment) const {
  if (segment.offset > size() || segment.size > size() - segment.offset)
    throw Error(ErrorKind::failure, "it is longer than the file");
  std::string bytes(segment.size, '\0');
  if (::pread(fd(), bytes.data(), segment.size, segment.offset) != static_cast<ssize_t>(segment.size))
    throw errno_error("it cannot be read");
  return bytes;
}

std::optional<std::uint64_t> address_in(const std::vector<BinaryFile::Segment>& segments,
                                        std::uint64_t offset) {
  for (const BinaryFile::Segment& segment : segments) {
    if (segment.contains(offset)) return offset - segment.offset + segment.address;
  }
  return std::nullopt;
}

}  // namespace lockfilter::unwind
