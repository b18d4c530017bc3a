#include "kallsyms/symbol_file.hpp"

#include <iconv.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "kallsyms/build_id.hpp"
#include "kallsyms/vmlinux.hpp"

namespace lockfilter::kallsyms {
namespace {

[[noreturn]] void reject_other_build(const std::string& path, std::string_view evidence) {
  throw usage_error(formatted("{} is from another kernel: {}", path, evidence),
                    "give the file that was built with this very kernel");
}

/// Windows shells save redirected output with a byte order mark, mostly as UTF-16. glibc has UCS-2 built in,
/// which a static binary needs, and which is the same for symbols.
std::string as_utf8(std::string bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return bytes.substr(3);
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  const std::unique_ptr<void, int (*)(iconv_t)> decoder(
      ::iconv_open("UTF-8", bytes[0] == '\xff' ? "UCS-2LE" : "UCS-2BE"), ::iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char *in = bytes.data() + 2, *out = text.data();
  std::size_t in_left = bytes.size() - 2, out_left = text.size();
  ::iconv(decoder.get(), &in, &in_left, &out, &out_left);  // What it cannot decode shows as a truncated list.
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

SymbolTable read_symbol_list(const std::string& path) {
  if (Vmlinux::is_elf(path)) {
    throw usage_error(path + " is an ELF file, not a list of symbols", "give a vmlinux with --vmlinux");
  }
  SymbolTable symbols = SymbolTable::parse(as_utf8(read_file(path)), path);
  // A list that is cut at the end of a line still parses. Every whole one has these marks.
  const auto lacks = [&](std::string_view mark) { return symbols.named(mark).empty(); };
  const bool cut_in_text = !lacks("_stext") && lacks("_etext");
  const bool cut_in_data = !lacks("_sdata") && lacks("_end") && lacks("__bss_stop");
  const bool cut_between = !lacks("__start_rodata") && lacks("_einittext");
  if (cut_in_text || cut_in_data || cut_between) {
    throw usage_error(formatted("{} is truncated: it ends at {}", path, symbols.all().back().name),
                      "copy it again");
  }
  return symbols;
}

Address slide_between(const SymbolTable& booted, const SymbolTable& linked, const std::string& path) {
  const Symbol* booted_start = booted.unique("_stext");
  const Symbol* linked_start = linked.unique("_stext");
  if (!booted_start || !linked_start) reject_other_build(path, "there is no _stext to compare");
  const Address slide = booted_start->address - linked_start->address;

  // Init text comes after the variables, so this also notices a change in their total size.
  std::size_t functions = 0, renamed = 0;
  for (const Symbol& symbol : booted.all()) {
    if (!symbol.is_function || !symbol.module.empty()) continue;
    const auto there = linked.at(symbol.address - slide);
    if (there.empty()) reject_other_build(path, formatted("{} is at another address", symbol.name));
    ++functions;
    // kallsyms drops the suffixes that LTO adds.
    renamed +=
        std::ranges::none_of(there, [&](const Symbol& other) { return other.name.starts_with(symbol.name); });
  }
  if (renamed > functions / 100) reject_other_build(path, "its functions have other names");
  return slide;
}

SymbolTable add_variables(const SymbolTable& booted, const std::string& path, std::string_view build_id) {
  const SymbolTable linked = [&] {
    if (!Vmlinux::is_elf(path)) return read_symbol_list(path);
    const Vmlinux image(path);
    const std::string theirs = build_id_in(image.section(".notes"));
    if (!build_id.empty() && !theirs.empty() && build_id != theirs)
      reject_other_build(path, "its build ID differs");
    return image.symbols();
  }();
  if (!linked.lists_variables()) {
    throw usage_error(path + " lists no variables", "give the System.map or vmlinux of the kernel's build");
  }
  return booted.with_variables_of(linked, slide_between(booted, linked, path));
}

std::vector<std::string> usual_symbol_files(const std::string& release) {
  const std::string modules = "/lib/modules/" + release;
  return {"/usr/lib/debug/boot/System.map-" + release,
          "/boot/System.map-" + release,
          modules + "/System.map",
          modules + "/build/System.map",
          "/usr/lib/debug/boot/vmlinux-" + release,
          "/usr/lib/debug" + modules + "/vmlinux",
          "/boot/vmlinux-" + release,
          modules + "/build/vmlinux"};
}

}  // namespace lockfilter::kallsyms
