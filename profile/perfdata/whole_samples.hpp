#pragma once

#include <map>
#include <vector>

#include "profile/perfdata/decoder.hpp"

namespace lockfilter::perfdata {

/// Some of perf's samples are not what they seem. This turns them into plain ones:
///   - one of --off-cpu has its task, length and stack in its raw data;
///   - one of a group's leader, as in '{a,b}:S', stands for a sample of each member;
///   - one of --call-graph fp,defer gets its user frames from a later record.
class WholeSamples {
 public:
  WholeSamples(const Decoder& decoder, const Consumer& consume) : decoder_(decoder), consume_(consume) {}

  /// Passes on every other record as it is.
  void take(const Record& record);
  /// Passes on the samples whose user frames never came.
  void finish();

 private:
  struct Waiting {
    Sample sample;
    std::vector<std::uint64_t> kernel_part;
  };

  void take_off_cpu(Sample sample);
  void take_counters(Sample sample);
  void await_user_frames(const Sample& sample);
  void complete(std::uint64_t cookie, std::span<const std::uint64_t> user_part);

  const Decoder& decoder_;
  const Consumer& consume_;
  std::map<std::pair<std::uint64_t, std::int32_t>, std::uint64_t> last_values_;  ///< By ID and thread.
  std::multimap<std::uint64_t, Waiting> waiting_;                                ///< By cookie.
  std::vector<std::uint64_t> callchain_;
};

}  // namespace lockfilter::perfdata
