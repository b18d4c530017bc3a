#pragma once

#include <string>
#include <vector>

#include "profile/perfdata/bytes.hpp"
#include "profile/perfdata/decoder.hpp"
#include "profile/perfdata/input.hpp"
#include "profile/perfdata/time_order.hpp"
#include "profile/perfdata/whole_samples.hpp"

namespace lockfilter::perfdata {

/// Reads a recording of ours or of perf's: a file or a pipe, plain or compressed.
class Reader {
 public:
  /// `fd` stays the caller's. `name` is for messages. `start` is as for Input.
  Reader(int fd, std::string name, std::string_view start = {});

  /// Passes on every record, in order of time. Throws Error if the recording is corrupt.
  void read(Consumer consumer);

  /// The events that the recording has described so far.
  const std::vector<Event>& events() const { return decoder_.events(); }
  /// Whether the input ended too soon. All that was whole has been passed on.
  bool truncated() const { return truncated_; }

 private:
  /// Leaves the input at the first record. Returns where the records end, if that is known.
  std::optional<std::uint64_t> read_header();
  void read_events(const FileHeader& header);
  void read_features(const FileHeader& header);
  void read_records(std::optional<std::uint64_t> end);

  void add_event(std::string_view attr, std::string_view ids);
  void take_feature(Feature feature, Cursor in);
  void take_build_id(Cursor& in);
  void take_event_update(Cursor in);
  void take_record(std::string_view record);
  void take_compressed(std::string_view bytes);
  void finish_round();
  void release(std::uint64_t last_time);

  std::string name_;
  Input input_;
  Decompressor decompressor_;
  Decoder decoder_;
  Consumer consumer_;
  WholeSamples samples_{decoder_, consumer_};
  TimeOrder order_;
  std::uint64_t latest_time_ = 0, latest_of_last_round_ = 0;
  bool truncated_ = false;
};

}  // namespace lockfilter::perfdata
