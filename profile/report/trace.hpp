// The JSON of trace events, which Perfetto, Chrome's DevTools and the Firefox Profiler open.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace lockfilter::report {

/// Times are in nanoseconds.
class Trace {
 public:
  struct Track {
    std::int64_t pid = 0, tid = 0;
  };

  void name_process(std::int64_t pid, std::string_view name);
  void name_thread(Track track, std::string_view name);
  /// The slices of one track must nest, and not overlap otherwise.
  void add_slice(Track track, std::string_view name, std::string_view category, std::uint64_t begin,
                 std::uint64_t end);
  /// One that may overlap any other. Viewers give those a track beside the thread's.
  void add_async_slice(Track track, std::string_view name, std::uint64_t begin, std::uint64_t end);
  /// An arrow from one track to another.
  void add_wake_up(Track waker, Track sleeper, std::uint64_t time);

  std::string json(std::string_view title, const std::vector<std::string>& warnings) const;

 private:
  void add(Track track, std::string_view phase, std::string_view name, std::string_view category,
           std::uint64_t time, const nlohmann::ordered_json& more);

  std::string events_;
  std::uint64_t ids_ = 0;
};

}  // namespace lockfilter::report
