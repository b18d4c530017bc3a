#pragma once

#include <sys/utsname.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/perfdata/own_fields.hpp"
#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

/// Where a recording goes.
struct Destination {
  Fd fd;
  std::string name;
  bool is_own_file = false;  ///< A regular file that we created, and so may rewrite.
};

/// Creates `path` with mode 0600, and keeps what was there as `path`.old. "-" is standard output.
Destination create_recording(const std::string& path);

struct Contents {
  std::vector<EventDescription> events;
  bool callchains = false;
  std::vector<std::string> command_line;
};

/// Writes perf's pipe format, which is readable wherever it stops. finish() turns a file into the
/// file format. Records must come in the order in which a reader is to act on them: a task's name and
/// mappings before its samples. A sample that is older than the one before it gets that one's time.
class Writer {
 public:
  Writer(Destination destination, Contents contents);

  void write(const Sample& sample);
  void write(const Mmap& mmap);
  void write(const Comm& comm);
  void write(const Fork& fork);
  void write(const KernelSymbol& symbol);
  void write(const Cgroup& cgroup);
  void write(const Lost& lost);
  void write(const Note& note);

  /// Hands all that was written to the destination, and lets a live reader act on it. Nothing else does.
  /// If the disk is full it throws, and leaves only whole records in the file.
  void flush();
  void finish();

  std::uint64_t size() const { return flushed_ + pending_.size(); }

 private:
  void begin_record(std::uint32_t type, std::uint16_t misc = 0);
  void end_record();
  void end_side_band_record(std::int32_t pid = -1, std::int32_t tid = -1);
  void write_event_update(EventUpdate kind, std::size_t event, std::string_view text);
  void cut_back_to(std::uint64_t size);
  void convert_to_file_format();

  std::size_t side_band_event() const { return contents_.events.size(); }
  std::string attr_bytes(std::size_t event) const;
  std::string_view event_name(std::size_t event) const;
  std::map<Feature, std::string> features() const;

  Destination destination_;
  Contents contents_;
  // Asked for once, since asking takes locks.
  utsname system_{};
  std::array<std::uint32_t, 2> cpu_counts_{};  ///< Possible, and online.
  std::string pending_;
  std::size_t record_start_ = 0;
  std::uint64_t flushed_ = 0, data_start_ = 0, latest_time_ = 0;
  std::map<std::string, Mmap> files_with_build_ids_;
};

}  // namespace lockfilter::perfdata
