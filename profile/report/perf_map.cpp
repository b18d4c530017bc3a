#include "profile/report/perf_map.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

/// A process in a container writes to its own /tmp, under the number that it knows itself by.
std::string perf_map_path(std::int32_t pid) {
  const std::string status = try_read_file(concat("/proc/", pid, "/status")).value_or("");
  for (const std::string_view line : split(status, '\n')) {
    if (!line.starts_with("NSpid:")) continue;
    std::string inside = concat("/proc/", pid, "/root/tmp/perf-", split(line, '\t').back(), ".map");
    if (std::error_code unseen; std::filesystem::exists(inside, unseen)) return inside;
  }
  return concat("/tmp/perf-", pid, ".map");
}

std::optional<std::uint64_t> take_hex(std::string_view& line) {
  std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = trim(line.substr(word.size()));
  if (word.starts_with("0x") || word.starts_with("0X")) word.remove_prefix(2);
  return parse_unsigned(word, 16);
}

}  // namespace

PerfMap::PerfMap(std::int32_t pid) : path_(perf_map_path(pid)) {}

const PerfMap::Entry* PerfMap::find(std::uint64_t address) const {
  const auto next = entries_.upper_bound(address);
  return next != entries_.begin() && address < std::prev(next)->second.end ? &std::prev(next)->second
                                                                           : nullptr;
}

std::string PerfMap::name_at(std::uint64_t address) {
  if (!find(address)) read_more();
  const Entry* entry = find(address);
  return entry ? entry->name : "";
}

void PerfMap::read_more() {
  std::error_code not_regular;
  if (std::filesystem::file_size(path_, not_regular) <= bytes_read_ || not_regular) return;
  std::ifstream file(path_);
  file.seekg(bytes_read_);
  for (std::string line; std::getline(file, line);) {
    const std::uint64_t bad_before = bad_lines_;
    add_line(line);
    if (file.eof()) {
      bad_lines_ = bad_before;  // Its writer may not have finished it, so it will be read again.
    } else {
      bytes_read_ += line.size() + 1;
    }
  }
}

void PerfMap::add_line(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  line = trim(line);
  if (line.empty()) return;
  const auto start = take_hex(line);
  const auto size = take_hex(line);
  if (!start || !size || line.empty() || *size > ~*start) {
    ++bad_lines_;
  } else if (*size > 0) {
    // Later code replaces what it overlaps.
    const auto first = find(*start) ? std::prev(entries_.upper_bound(*start)) : entries_.lower_bound(*start);
    entries_.erase(first, entries_.lower_bound(*start + *size));
    entries_[*start] = {*start + *size, std::string(line)};
  }
}

std::string PerfMap::warning() const {
  return bad_lines_ == 0
             ? ""
             : concat(path_, ": ignored ", bad_lines_, " line(s) not of the form \"START SIZE NAME\"");
}

}  // namespace lockfilter::report
