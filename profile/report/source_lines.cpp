#include "profile/report/source_lines.hpp"

#include <dwarf.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockfilter::report {
namespace {

/// Appends the inlined calls under `parent` that cover `address`, outermost first.
bool find_inlined_calls(Dwarf_Die parent, std::uint64_t address, std::vector<Dwarf_Die>& calls,
                        int depth = 0) {
  constexpr int deepest = 256;
  Dwarf_Die child;
  if (depth > deepest || dwarf_child(&parent, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    if (dwarf_haspc(&child, address) == 1) {
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
      find_inlined_calls(child, address, calls, depth + 1);
      return true;
    }
    if (tag == DW_TAG_namespace && find_inlined_calls(child, address, calls, depth + 1)) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

std::string symbol_of(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_name}) {
    if (const char* text = dwarf_formstring(dwarf_attr_integrate(&function, name, &attribute))) return text;
  }
  return "[inlined]";
}

std::string full_path(const char* path, Dwarf_Die& unit) {
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  return path[0] != '/' && folder && folder[0] == '/' ? formatted("{}/{}", folder, path) : path;
}

SourceLine call_site_of(Dwarf_Die& call, Dwarf_Die& unit) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0, line = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr(&call, DW_AT_call_file, &attribute), &file) != 0 ||
      dwarf_formudata(dwarf_attr(&call, DW_AT_call_line, &attribute), &line) != 0 ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  const char* path = dwarf_filesrc(files, file, nullptr, nullptr);
  return {.file = path ? full_path(path, unit) : "", .line = static_cast<int>(line)};
}

}  // namespace

// libdw's own index is .debug_aranges, which clang does not write.
SourceLines::SourceLines(Dwarf* dwarf) {
  Dwarf_Die unit;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    Dwarf_Addr base = 0, start = 0, end = 0;
    for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;) {
      if (start != 0 && start < end) ranges_.push_back({start, end, unit});  // Discarded code is put at 0.
    }
  }
  std::ranges::sort(ranges_, {}, &Range::start);
}

std::vector<SourceLine> SourceLines::at(std::uint64_t address) const {
  const auto next = std::ranges::upper_bound(ranges_, address, {}, &Range::start);
  if (next == ranges_.begin() || address >= next[-1].end) return {};
  Dwarf_Die unit = next[-1].unit;
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  const char* path = dwarf_linesrc(row, nullptr, nullptr);
  if (!path) return {};
  std::vector<SourceLine> lines{{.file = full_path(path, unit)}};
  dwarf_lineno(row, &lines.back().line);

  std::vector<Dwarf_Die> calls;
  find_inlined_calls(unit, address, calls);
  std::ranges::reverse(calls);
  for (Dwarf_Die& call : calls) {
    lines.back().inlined_function = symbol_of(call);
    lines.push_back(call_site_of(call, unit));
  }
  return lines;
}

}  // namespace lockfilter::report
