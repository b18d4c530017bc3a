#include "kallsyms/build_id.hpp"

#include <elf.h>

#include <cstring>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::kallsyms {

// libelf reads notes only from a whole ELF file, and /sys/kernel/notes is none.
std::string build_id_in(std::string_view elf_notes) {
  const auto take = [&elf_notes](std::size_t size) {
    const std::string_view part = elf_notes.substr(0, size);
    elf_notes.remove_prefix(std::min((size + 3) / 4 * 4, elf_notes.size()));
    return part;
  };
  for (Elf64_Nhdr note{}; elf_notes.size() >= sizeof note;) {
    std::memcpy(&note, take(sizeof note).data(), sizeof note);
    const std::string_view owner = take(note.n_namesz), content = take(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with(ELF_NOTE_GNU)) return std::string(content);
  }
  return {};
}

std::string running_build_id() { return build_id_in(try_read_file("/sys/kernel/notes").value_or("")); }

std::vector<std::filesystem::path> debug_file_places(std::string_view build_id,
                                                     const std::filesystem::path& program,
                                                     std::string_view link) {
  const std::filesystem::path installed = "/usr/lib/debug", folder = program.parent_path();
  std::vector<std::filesystem::path> places;
  std::string digits;
  for (const unsigned char byte : build_id) digits += formatted("{:02x}", byte);
  if (!digits.empty())
    places.push_back(installed / formatted(".build-id/{}/{}.debug", digits.substr(0, 2), digits.substr(2)));
  if (!link.empty())
    places.insert(places.end(),
                  {folder / link, folder / ".debug" / link, installed / folder.relative_path() / link});
  std::erase(places, program);
  return places;
}

}  // namespace lockfilter::kallsyms
