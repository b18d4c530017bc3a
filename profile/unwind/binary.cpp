#include "profile/unwind/binary.hpp"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include "base/system_error.hpp"

namespace lockfilter::unwind {
namespace {

constexpr std::uint32_t pt_gnu_sframe = 0x6474e554;

Elf* begin_elf(int fd) {
  elf_version(EV_CURRENT);
  return elf_begin(fd, ELF_C_READ, nullptr);
}

}  // namespace

Binary::Binary(Fd file, std::string path, std::uint32_t serial)
    : file_(std::move(file)), path_(std::move(path)), serial_(serial), elf_(begin_elf(fd()), elf_end) {
  ::fstat(fd(), &opened_as_);
  GElf_Ehdr header;
  if (!gelf_getehdr(elf_.get(), &header)) return;
  const void* id = nullptr;
  if (const ssize_t length = dwelf_elf_gnu_build_id(elf_.get(), &id); length > 0) {
    build_id_.assign(static_cast<const char*>(id), length);
  }
  if (header.e_machine != EM_X86_64 || header.e_ident[EI_CLASS] != ELFCLASS64) return;

  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment); ++i) {
    const Segment place{segment.p_offset, segment.p_filesz, segment.p_vaddr};
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X)) code_.push_back(place);
    if (segment.p_type == pt_gnu_sframe) unread_sframe_ = place;
  }
  // Only GNU ld gives the section a segment of its own.
  if (const auto section = find_section(".sframe")) unread_sframe_ = section;
  plt_ = find_section(".plt").value_or(Segment{});
  plt_sec_ = find_section(".plt.sec").value_or(Segment{});
  plt_got_ = find_section(".plt.got").value_or(Segment{});
  entry_ = header.e_entry;
}

std::optional<Binary::Segment> Binary::find_section(std::string_view name) const {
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

bool Binary::overwritten() const {
  struct stat now {};
  return ::fstat(fd(), &now) != 0 || now.st_size != opened_as_.st_size ||
         now.st_mtim.tv_sec != opened_as_.st_mtim.tv_sec || now.st_mtim.tv_nsec != opened_as_.st_mtim.tv_nsec;
}

std::optional<std::uint64_t> Binary::address_of(std::uint64_t offset) const {
  for (const Segment& segment : code_) {
    if (segment.contains(offset)) return offset - segment.offset + segment.address;
  }
  return std::nullopt;
}

void Binary::read_sframe() {
  const Segment place = *std::exchange(unread_sframe_, std::nullopt);
  if (overwritten()) return;
  try {
    if (place.offset > size() || place.size > size() - place.offset) {
      throw Error(ErrorKind::failure, "it is longer than the file");
    }
    std::string section(place.size, '\0');
    if (::pread(fd(), section.data(), place.size, place.offset) != static_cast<ssize_t>(place.size)) {
      throw errno_error("it cannot be read");
    }
    sframe_.emplace(std::move(section), place.address);
  } catch (const Error& error) {
    warning_ = concat("ignoring the SFrame section of ", path_, ": ", error.what());
  }
}

const EhFrame& Binary::eh_frame() {
  if (!eh_frame_) {
    const bool lost = overwritten();
    if (lost) warning_ = concat(path_, " was overwritten before its unwind tables were read");
    eh_frame_.emplace(lost ? nullptr : elf_.get());
  }
  return *eh_frame_;
}

std::optional<FrameRule> Binary::sframe_rule(std::uint64_t offset) {
  // GNU ld 2.46 describes .plt.got as if its one jump came after a push.
  if (plt_got_.contains(offset) || plt_sec_.contains(offset)) return std::nullopt;
  if (unread_sframe_) read_sframe();
  const auto address = address_of(offset);
  return address && sframe_ ? sframe_->rule_at(*address) : std::nullopt;
}

std::optional<FrameRule> Binary::eh_frame_rule(std::uint64_t offset) {
  const auto address = address_of(offset);
  return address ? eh_frame().rule_at(*address) : std::nullopt;
}

std::optional<FrameRule> Binary::conventional_rule(std::uint64_t offset) const {
  constexpr std::uint64_t start_up_size = 64;
  if (const auto address = address_of(offset); address && *address - entry_ < start_up_size) {
    return FrameRule{.source = RuleSource::convention, .outermost = true};
  }
  if (!plt_.contains(offset) && !plt_sec_.contains(offset) && !plt_got_.contains(offset)) return std::nullopt;

  // To bind a symbol, its 16-byte entry pushes a word, then jumps to the first entry, which pushes another.
  const std::uint64_t into = offset - plt_.offset;
  int pushed = 0;
  if (plt_.contains(offset)) pushed = into < 16 ? 1 + (into >= 6) : into % 16 >= 11;
  return FrameRule{.cfa = Recovery::value(reg::sp, 8 + 8 * pushed),
                   .fp = Recovery::value(reg::fp),
                   .source = RuleSource::convention};
}

std::optional<Recovery> Binary::recovery(std::uint64_t offset, std::uint8_t register_number) {
  const auto address = address_of(offset);
  return address ? eh_frame().recovery_at(*address, register_number) : std::nullopt;
}

}  // namespace lockfilter::unwind
