#pragma once

// How a Hold is stored. Each event that we write poses as a tracepoint, since those are the only
// events whose fields stock perf can print and sort by. See docs/reference/recording-format.md.

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

inline constexpr std::uint16_t format_version = 1;
inline constexpr std::string_view note_prefix = "lockfilter.";

/// An event to be written.
struct EventDescription {
  std::string name;
  bool period_is_time = false;

  // For a real tracepoint, whose own fields are kept beside ours:
  std::string format;                       ///< Its format file.
  std::size_t fixed_size = 8;               ///< Where its last field ends.
  std::vector<std::size_t> dynamic_fields;  ///< The offsets of its __data_loc and __rel_loc fields.
};

enum class Waited : std::uint8_t { no, unknown, yes };

/// The raw data of the event "hold", whose period is the hold's length. New members go at the end.
struct HoldFields {
  std::uint64_t common = 0;  ///< Every tracepoint starts with this.
  std::uint64_t start = 0;
  Waited waited = Waited::no;  ///< Whether a task was waiting for the lock as it ended.
  std::uint8_t is_open = 0;    ///< The recording ended before it did.
  std::uint8_t is_nested = 0;  ///< The task had other holds then.
  std::uint8_t padding[5] = {};
};

EventDescription hold_event();

/// Makes `attr` that of the `index`th event of a recording of ours.
void mark_as_ours(perf_event_attr& attr, const EventDescription& event, std::size_t index);
bool is_ours(const perf_event_attr& attr);
bool period_is_time(const perf_event_attr& attr);

/// Appends the PERF_SAMPLE_RAW part of `sample`, with its size.
void append_raw(std::string& bytes, const EventDescription& event, const Sample& sample);
Hold decode_hold(const perf_event_attr& attr, std::string_view raw);

/// What tells perf the layout of those parts.
std::string tracing_data(const std::vector<EventDescription>& events);

}  // namespace lockfilter::perfdata
