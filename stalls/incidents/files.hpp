// Watch's files. Each is written under another name and then renamed, so that no reader sees a part of one.
// Any call here can wait for a disk.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/ownership.hpp"
#include "stalls/incidents/heading.hpp"

namespace lockfilter::stalls::incidents {

/// Whether other machines can write to that folder.
bool is_on_shared_file_system(const Fd& folder);

/// One run's view of the folder. It answers for its own files and for those of this machine's runs that have
/// ended, and leaves those of any other run to that one.
class Folder {
 public:
  Folder(std::string path, std::uint64_t max_bytes, bool (*is_shared)(const Fd&) = is_on_shared_file_system);

  /// Creates it if need be, and throws unless incidents can safely go there.
  void prepare();
  /// To make room it removes other incidents, but never this one. It fills in the text's "removed_before".
  void save(const std::string& id, std::string_view text);
  /// How many it has removed. This never waits.
  std::uint64_t removed() const { return removed_; }

 private:
  struct File;

  Fd open() const;
  /// The files that this run may remove, the oldest first.
  std::vector<File> list(const Fd& folder);
  const Heading& heading_at(const Fd& folder, const std::string& name);
  void make_room(const Fd& folder, const std::vector<File>& files, std::uint64_t bytes);

  std::string path_;
  std::uint64_t max_bytes_;
  bool (*is_shared_)(const Fd&);
  std::mutex mutex_;                  ///< A call that was given up as stuck may still be under way.
  std::optional<std::uint64_t> run_;  ///< From its first incident, as is the next.
  std::optional<std::string> host_;
  Fd claim_;                                 ///< The folder, with the lock which shows that this run goes on.
  std::map<std::string, Heading> headings_;  ///< By the file's name.
  std::uint64_t untold_removals_ = 0;        ///< Removals that no file in the folder counts yet.
  std::atomic<std::uint64_t> removed_ = 0;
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

}  // namespace lockfilter::stalls::incidents
