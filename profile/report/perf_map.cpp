#include "profile/report/perf_map.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/file.hpp"
#include "base/ownership.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

constexpr std::uint64_t largest_map = 64 << 20;
constexpr std::size_t max_entries = 1'000'000;

/// The user as whom it creates files.
std::optional<std::uint64_t> owner_of(std::int32_t pid) {
  const std::string users = status_value(formatted("/proc/{}", pid), "Uid").value_or("");
  return users.empty() ? std::nullopt : parse_unsigned(split(users, '\t').back());
}

/// A process in a container writes to its own /tmp, under the number that it knows itself by.
std::string perf_map_path(std::int32_t pid) {
  if (const std::string numbers = status_value(formatted("/proc/{}", pid), "NSpid").value_or("");
      !numbers.empty()) {
    std::string inside = formatted("/proc/{}/root/tmp/perf-{}.map", pid, split(numbers, '\t').back());
    if (std::error_code unseen; std::filesystem::exists(inside, unseen)) return inside;
  }
  return formatted("/tmp/perf-{}.map", pid);
}

std::optional<std::uint64_t> take_hex(std::string_view& line) {
  std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = trim(line.substr(word.size()));
  if (word.starts_with("0x") || word.starts_with("0X")) word.remove_prefix(2);
  return parse_unsigned(word, 16);
}

}  // namespace

PerfMap::PerfMap(std::int32_t pid, std::chrono::nanoseconds start)
    : path_(perf_map_path(pid)), process_owner_(owner_of(pid)), process_start_(start) {}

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

// Anyone can put a file of that name in /tmp.
Fd PerfMap::open_checked() {
  struct stat file {};
  if (::lstat(path_.c_str(), &file) != 0) return {};
  const auto is_trusted = [&] { return !is_stranger_to_root(file.st_uid) || file.st_uid == process_owner_; };
  // Only root's own link is followed, or a process's owner could have us read any file.
  const bool may_follow = !is_stranger_to_root(file.st_uid);
  const Fd place = try_open(path_, O_PATH | (may_follow ? 0 : O_NOFOLLOW));
  if (::fstat(place.get(), &file) != 0) return {};
  if (!is_trusted()) {
    refusal_ = formatted("it belongs to user {}, who is not known to own that process; chown it to trust it",
                         file.st_uid);
  } else if (!S_ISREG(file.st_mode)) {
    refusal_ = "it is not a regular file";
  } else if (std::chrono::seconds{file.st_mtime + 2} < process_start_) {  // Both clocks are coarse.
    refusal_ = "it is older than that process, so an earlier one left it; touch it to trust it";
  } else if (static_cast<std::uint64_t>(file.st_size) > largest_map) {
    refusal_ = formatted("it is larger than the limit of {} MiB", largest_map >> 20);
  } else if (static_cast<std::uint64_t>(file.st_size) > bytes_read_) {
    return try_open(formatted("/proc/self/fd/{}", place.get()));
  }
  return {};
}

void PerfMap::read_more() {
  const Fd file = refusal_.empty() ? open_checked() : Fd{};
  if (!file) return;
  std::string unread;
  std::array<char, 1 << 16> chunk;
  while (bytes_read_ + unread.size() < largest_map && entries_.size() < max_entries) {
    const ssize_t count = ::pread(file.get(), chunk.data(), chunk.size(), bytes_read_ + unread.size());
    if (count <= 0) break;
    const std::string_view bytes(chunk.data(), count);
    const std::size_t whole = bytes.rfind('\n') + 1;
    unread += bytes.substr(0, whole);
    if (whole > 0) {
      for (const std::string_view line : split(unread, '\n')) add_line(line);
      bytes_read_ += std::exchange(unread, {}).size();
    }
    unread += bytes.substr(whole);
  }
  if (entries_.size() >= max_entries) refusal_ = formatted("it has more than {} entries", max_entries);
  if (!refusal_.empty()) return entries_.clear();
  // Its writer may not have finished the last line, so that will be read again.
  const std::uint64_t bad_before = bad_lines_;
  add_line(unread);
  bad_lines_ = bad_before;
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
  if (!refusal_.empty()) return formatted("ignoring {}: {}", path_, refusal_);
  return bad_lines_ == 0
             ? ""
             : formatted("{}: ignored {} line(s) not of the form \"START SIZE NAME\"", path_, bad_lines_);
}

}  // namespace lockfilter::report
