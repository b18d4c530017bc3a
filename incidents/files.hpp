// Watch's files. Each is written under another name and then renamed, so that no reader sees a part of one.
// Any call here can wait for a disk.
#pragma once

#include <chrono>
#include <string>

#include "base/ownership.hpp"

namespace lockfilter::incidents {

using WallTime = std::chrono::sys_time<std::chrono::nanoseconds>;

/// "2026-03-01T04:05:06.789Z"
std::string rfc_3339(WallTime time);

/// "lockfilter-20260301T040506.789Z-5f3a9c1e7b20-17". `run` tells one run of watch from every other.
std::string id_of(WallTime started, std::uint64_t run, std::uint64_t number);

class Folder {
 public:
  Folder(std::string path, std::uint64_t most_bytes);

  /// Creates it if need be, and throws unless incidents can safely go there.
  void prepare() const;
  /// To make room it removes the oldest of watch's files, but never this one.
  void save(const std::string& id, std::string_view text) const;

 private:
  Fd open() const;
  void make_room(const Fd& folder, const std::string& for_name, std::uint64_t bytes) const;

  std::string path_;
  std::uint64_t most_bytes_;
};

class MetricsFile {
 public:
  explicit MetricsFile(std::string path) : path_(std::move(path)) {}

  /// Throws if the path is wrong, or if another run of watch writes the same file.
  Place prepare();
  void save(std::string_view text);

 private:
  std::string path_;
  Fd lock_;
};

}  // namespace lockfilter::incidents
