#include "profile/perfdata/kernel_functions.hpp"

#include <elf.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/perfdata/bytes.hpp"

namespace lockfilter::perfdata {
namespace {

/// kallsyms gives no sizes. Past this, the gap before the next symbol is taken for a hole.
constexpr std::uint64_t max_function_size = 64 << 10;

}  // namespace

KernelFunctions::KernelFunctions(std::string kallsyms) : text_(std::move(kallsyms)) {
  for (const std::string_view line : split(text_, '\n')) {  // "ffffffff81000000 T _text\t[module]"
    const std::size_t blank = line.find(' ');
    if (blank == std::string_view::npos || blank + 3 >= line.size()) continue;
    const std::uint64_t address = parse_unsigned(line.substr(0, blank), 16).value_or(0);
    const std::string_view name = line.substr(blank + 3, line.find('\t') - (blank + 3));
    if (address == 0) continue;
    entries_.push_back({address, static_cast<std::uint32_t>(name.data() - text_.data()),
                        static_cast<std::uint16_t>(name.size()),
                        std::string_view("tTwW").find(line[blank + 1]) != std::string_view::npos});
  }
  std::ranges::stable_sort(entries_, {}, &Entry::address);
}

std::optional<KernelSymbol> KernelFunctions::find(std::uint64_t address) const {
  const auto next = std::ranges::upper_bound(entries_, address, {}, &Entry::address);
  if (next == entries_.begin()) return std::nullopt;
  const Entry& entry = next[-1];
  const std::uint64_t size =
      std::min(max_function_size, next == entries_.end() ? ~entry.address : next->address - entry.address);
  if (!entry.is_code || address - entry.address >= size) return std::nullopt;
  return KernelSymbol{entry.address, static_cast<std::uint32_t>(size), name_of(entry)};
}

std::uint64_t KernelFunctions::address_of(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, [this](const Entry& entry) { return name_of(entry); });
  return found == entries_.end() ? 0 : found->address;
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
