#pragma once

// The parts of perf.data that <linux/perf_event.h> does not describe.

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace lockfilter::perfdata {

inline constexpr std::uint64_t file_magic = 0x32454c4946524550;  // "PERFILE2"
inline constexpr std::size_t max_record_size = 0xfff8;
/// Stock perf refuses an attr that is larger than its own.
inline constexpr std::size_t written_attr_size = PERF_ATTR_SIZE_VER7;
inline constexpr std::string_view kernel_file = "[kernel.kallsyms]";

/// Ends a callchain that goes on beyond what could be unwound. No code can be at this address.
inline constexpr std::uint64_t truncated_stack_mark = 0x7fff'ffff'ffff'ffff;
inline constexpr std::string_view off_cpu_event_name = "offcpu-time", hold_event_name = "hold";

struct PipeHeader {
  std::uint64_t magic = file_magic;
  std::uint64_t size = sizeof(PipeHeader);
};

struct Section {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct FileHeader {
  std::uint64_t magic = file_magic;
  std::uint64_t size = sizeof(FileHeader);
  std::uint64_t attr_entry_size = 0;  ///< An attr, then the Section of its IDs.
  Section attrs, data, unused;
  /// A Section for each bit that is set follows the data.
  std::array<std::uint64_t, 4> features{};
};
static_assert(sizeof(FileHeader) == 104);

// Newer than the headers of Linux 6.1.
inline constexpr std::uint32_t deferred_callchain_record = 22;
/// In a callchain: the user part comes in that record, and the next entry is its cookie.
inline constexpr std::uint64_t context_user_deferred = -640;
inline constexpr std::uint64_t registers_include_simd = 1 << 2;
/// The sample types that we can find our way past.
inline constexpr std::uint64_t known_sample_types = (1 << 25) - 1;

/// Records that a tool writes, as opposed to the kernel.
enum ToolRecord : std::uint32_t {
  first_tool_record = 64,
  attr_record = 64,
  tracing_data_record = 66,
  build_id_record = 67,
  finished_round_record = 68,
  auxtrace_record = 71,
  stat_record = 76,
  event_update_record = 78,
  feature_record = 80,
  compressed_record = 81,
  padded_compressed_record = 83,
  schedstat_record = 85,
  last_known_tool_record = 86,
  record_type_limit = 128,
};

enum class Feature : std::uint64_t {
  tracing_data = 1,
  build_ids = 2,
  hostname = 3,
  os_release = 4,
  architecture = 6,
  cpu_counts = 7,
  command_line = 11,
  event_names = 12,
  directory = 24,
};

enum class EventUpdate : std::uint64_t { unit = 0, name = 2 };

/// In the header of an entry of Feature::build_ids: its 21st byte is the ID's length.
inline constexpr std::uint16_t build_id_has_size = 1 << 15;
inline constexpr std::size_t max_build_id_size = 20;

}  // namespace lockfilter::perfdata
