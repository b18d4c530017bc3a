#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

struct Event {
  perf_event_attr attr{};
  std::string name;
};

/// Decodes the kernel's records, whose layout depends on the event that they come from.
/// A record is given whole, header included. Throws Malformed.
class Decoder {
 public:
  void add_event(const perf_event_attr& attr);
  /// An ID for the `event`th event.
  void add_id(std::uint64_t id, std::size_t event) { event_of_id_[id] = event; }
  const std::vector<Event>& events() const { return events_; }
  std::optional<std::size_t> event_with_id(std::uint64_t id) const;
  void name_event(std::size_t event, std::string_view name);

  /// 0 if it has none.
  std::uint64_t time_of(std::string_view record) const;
  /// `record` must be aligned to 8 bytes.
  Record decode(std::string_view record) const;

 private:
  std::size_t event_of(const perf_event_header& header, std::string_view body) const;

  std::vector<Event> events_;
  std::unordered_map<std::uint64_t, std::size_t> event_of_id_;
};

}  // namespace lockfilter::perfdata
