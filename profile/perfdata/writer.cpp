#include "profile/perfdata/writer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <cstddef>
#include <cstdio>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/ownership.hpp"
#include "profile/perfdata/bytes.hpp"
#include "profile/perfdata/input.hpp"

namespace lockfilter::perfdata {
namespace {

constexpr std::size_t max_text_size = max_record_size - 128;

std::uint64_t id_of_event(std::size_t event) { return event + 1; }

std::uint16_t mode_of(const Mmap& mmap) {
  return mmap.pid == -1 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
}

std::string sized_text(std::string_view text) {
  std::string bytes;
  append_sized(bytes, text);
  return bytes;
}

void append_build_id(std::string& bytes, std::string id) {
  id.resize(max_build_id_size);
  bytes += id;
}

std::uint32_t build_id_size(const Mmap& mmap) { return std::min(mmap.build_id.size(), max_build_id_size); }

std::string build_id_table(const std::map<std::string, Mmap>& files) {
  std::string table;
  for (const auto& [path, mmap] : files) {
    std::string entry;
    append(entry, std::int32_t{-1});  // The host, as opposed to a guest.
    append_build_id(entry, mmap.build_id);
    append(entry, build_id_size(mmap));
    append_padded(entry, path);
    append(table, perf_event_header{0, static_cast<std::uint16_t>(mode_of(mmap) | build_id_has_size),
                                    static_cast<std::uint16_t>(sizeof(perf_event_header) + entry.size())});
    table += entry;
  }
  return table;
}

/// How many of the first `limit` bytes of `records` are whole records.
std::size_t whole_records(std::string_view records, std::size_t limit) {
  std::size_t size = 0;
  while (size < records.size()) {
    const std::size_t next = size + checked_header(records.substr(size)).size;
    if (next > limit) break;
    size = next;
  }
  return size;
}

}  // namespace

Destination create_recording(const std::string& path) {
  // Not a copy of the descriptor, which would keep a reader waiting if we got stuck.
  if (path == "-") return {Fd{STDOUT_FILENO}, "standard output"};
  const Place place = find_place(path);
  const int folder = place.folder.get();
  const char* name = place.name.c_str();
  struct stat existing {};
  const bool exists = ::fstatat(folder, name, &existing, 0) == 0;
  const bool is_special = exists && !S_ISREG(existing.st_mode);  // Such as a FIFO, or /dev/null.
  // Renaming one such as /dev/stdout would break it for everyone.
  const bool is_link = place.is_link || (::fstatat(folder, name, &existing, AT_SYMLINK_NOFOLLOW) == 0 &&
                                         S_ISLNK(existing.st_mode));
  if (!is_special && is_link)
    throw usage_error(path + " is a symbolic link", "name the file itself, or - for standard output");
  if (exists && !is_special && ::renameat(folder, name, folder, (place.name + ".old").c_str()) != 0)
    throw errno_error("cannot keep {} as {}.old", path, path);
  return {open_for_writing(place, path, is_special ? 0 : O_CREAT | O_EXCL, 0600), path, !is_special};
}

Writer::Writer(Destination destination, Contents contents)
    : destination_(std::move(destination)), contents_(std::move(contents)) {
  ::uname(&system_);
  cpu_counts_ = {static_cast<std::uint32_t>(::get_nprocs_conf()), static_cast<std::uint32_t>(::get_nprocs())};
  append(pending_, PipeHeader{});
  for (std::size_t event = 0; event <= side_band_event(); ++event) {
    begin_record(attr_record);
    pending_ += attr_bytes(event);
    append(pending_, id_of_event(event));
    end_record();
  }
  for (auto& [feature, content] : features()) {
    if (feature == Feature::tracing_data) {
      content.resize(round_up(content.size()));
      begin_record(tracing_data_record);
      append(pending_, std::uint64_t{content.size()});
      end_record();
      pending_ += content;
    } else if (content.size() <= max_text_size && feature != Feature::event_names) {
      begin_record(feature_record);
      append(pending_, feature);
      pending_ += content;
      end_record();
    }
  }
  write_all(destination_.fd.get(), pending_, destination_.name);
  data_start_ = flushed_ = std::exchange(pending_, {}).size();
  // Among the data, the names outlive the loss of the file's end.
  for (std::size_t event = 0; event <= side_band_event(); ++event) {
    write_event_update(EventUpdate::name, event, event_name(event));
  }
}

std::string_view Writer::event_name(std::size_t event) const {
  return event == side_band_event() ? std::string_view("dummy") : contents_.events[event].name;
}

std::string Writer::attr_bytes(std::size_t event) const {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = written_attr_size, .config = PERF_COUNT_SW_DUMMY};
  attr.sample_period = 1;
  attr.sample_id_all = 1;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                     PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW |
                     PERF_SAMPLE_CGROUP | (contents_.callchains ? PERF_SAMPLE_CALLCHAIN : 0);
  if (event != side_band_event()) mark_as_ours(attr, contents_.events[event], event);
  return {reinterpret_cast<const char*>(&attr), written_attr_size};
}

std::map<Feature, std::string> Writer::features() const {
  std::map<Feature, std::string> features{{Feature::tracing_data, tracing_data(contents_.events)},
                                          {Feature::hostname, sized_text(system_.nodename)},
                                          {Feature::os_release, sized_text(system_.release)},
                                          {Feature::architecture, sized_text(system_.machine)}};
  append(features[Feature::cpu_counts], cpu_counts_);
  if (!files_with_build_ids_.empty()) features[Feature::build_ids] = build_id_table(files_with_build_ids_);
  if (!contents_.command_line.empty()) {
    std::string& words = features[Feature::command_line];
    append(words, static_cast<std::uint32_t>(contents_.command_line.size()));
    for (const std::string& word : contents_.command_line) append_sized(words, word);
  }
  std::string& names = features[Feature::event_names];
  append(names, static_cast<std::uint32_t>(side_band_event() + 1), std::uint32_t{written_attr_size});
  for (std::size_t event = 0; event <= side_band_event(); ++event) {
    names += attr_bytes(event);
    append(names, std::uint32_t{1});
    append_sized(names, event_name(event));
    append(names, id_of_event(event));
  }
  return features;
}

void Writer::begin_record(std::uint32_t type, std::uint16_t misc) {
  record_start_ = pending_.size();
  append(pending_, perf_event_header{type, misc, 0});
}

/// For the kernel's kinds of record. The time keeps a reader that sorts from moving it past a sample.
void Writer::end_side_band_record(std::int32_t pid, std::int32_t tid) {
  append(pending_, pid, tid, latest_time_, /*cpu*/ std::uint64_t{0}, id_of_event(side_band_event()));
  end_record();
}

void Writer::end_record() {
  const std::size_t size = round_up(pending_.size() - record_start_);
  if (size > max_record_size) {
    pending_.resize(record_start_);
    throw Error(ErrorKind::failure, formatted("a record of {} bytes is too large for perf.data", size));
  }
  pending_.resize(record_start_ + size);
  overwrite(pending_, record_start_ + offsetof(perf_event_header, size), static_cast<std::uint16_t>(size));
}

void Writer::write(const Sample& sample) {
  latest_time_ = std::max(latest_time_, sample.time);
  begin_record(PERF_RECORD_SAMPLE, sample.in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
  append(pending_, id_of_event(sample.event), sample.ip, sample.pid, sample.tid, latest_time_, sample.address,
         std::uint64_t{sample.cpu}, sample.period);
  if (contents_.callchains) {
    append(pending_, std::uint64_t{sample.callchain.size()});
    pending_.append(reinterpret_cast<const char*>(sample.callchain.data()), sample.callchain.size_bytes());
  }
  append_raw(pending_, contents_.events.at(sample.event), sample);
  append(pending_, sample.cgroup);
  end_record();
}

void Writer::write(const Mmap& mmap) {
  begin_record(PERF_RECORD_MMAP2,
               mode_of(mmap) | (mmap.build_id.empty() ? 0 : PERF_RECORD_MISC_MMAP_BUILD_ID));
  append(pending_, mmap.pid, std::max(mmap.pid, 0), mmap.start, mmap.size, mmap.file_offset);
  if (mmap.build_id.empty()) {
    append(pending_, mmap.device_major, mmap.device_minor, mmap.inode, std::uint64_t{0});
  } else {
    append(pending_, build_id_size(mmap));
    append_build_id(pending_, mmap.build_id);
    files_with_build_ids_.try_emplace(
        mmap.path.starts_with(kernel_file) ? std::string(kernel_file) : mmap.path, mmap);
  }
  append(pending_, std::uint32_t{PROT_READ | PROT_EXEC}, std::uint32_t{MAP_PRIVATE});
  append_padded(pending_, mmap.path);
  end_side_band_record(mmap.pid, mmap.pid);
}

void Writer::write(const Comm& comm) {
  begin_record(PERF_RECORD_COMM, comm.exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
  append(pending_, comm.pid, comm.tid);
  append_padded(pending_, comm.name);
  end_side_band_record(comm.pid, comm.tid);
}

void Writer::write(const Fork& fork) {
  begin_record(PERF_RECORD_FORK, fork.inherits_memory ? 0 : PERF_RECORD_MISC_FORK_EXEC);
  append(pending_, fork.pid, fork.parent_pid, fork.tid, fork.parent_tid, latest_time_);
  end_side_band_record(fork.pid, fork.tid);
}

void Writer::write(const KernelSymbol& symbol) {
  begin_record(PERF_RECORD_KSYMBOL);
  append(pending_, symbol.address, symbol.size, std::uint32_t{PERF_RECORD_KSYMBOL_TYPE_UNKNOWN});
  append_padded(pending_, symbol.name);
  end_side_band_record();
}

void Writer::write(const Cgroup& cgroup) {
  begin_record(PERF_RECORD_CGROUP);
  append(pending_, cgroup.id);
  append_padded(pending_, cgroup.path);
  end_side_band_record();
}

void Writer::write(const Lost& lost) {
  begin_record(lost.in_ring ? PERF_RECORD_LOST : PERF_RECORD_LOST_SAMPLES);
  if (lost.in_ring) append(pending_, id_of_event(0));
  append(pending_, lost.count);
  end_side_band_record();
}

// perf stops at a record of a type that it does not know, so a note poses as the dummy event's unit.
void Writer::write(const Note& note) {
  write_event_update(EventUpdate::unit, side_band_event(),
                     formatted("{}{}={}", note_prefix, note.key, note.value));
}

void Writer::write_event_update(EventUpdate kind, std::size_t event, std::string_view text) {
  begin_record(event_update_record);
  append(pending_, kind, id_of_event(event));
  append_padded(pending_, text.substr(0, max_text_size));
  end_record();
}

void Writer::flush() {
  if (pending_.empty()) return;
  // A reader stays one round behind.
  constexpr perf_event_header round{finished_round_record, 0, sizeof round};
  append(pending_, round, round);
  try {
    write_all(destination_.fd.get(), pending_, destination_.name);
  } catch (const Error&) {
    if (destination_.is_own_file) {
      const std::size_t written = ::lseek(destination_.fd.get(), 0, SEEK_CUR) - flushed_;
      cut_back_to(flushed_ + whole_records(pending_, written));
    }
    pending_.clear();
    throw;
  }
  flushed_ += pending_.size();
  pending_.clear();
}

void Writer::cut_back_to(std::uint64_t size) {
  if (::ftruncate(destination_.fd.get(), size) == 0) flushed_ = ::lseek(destination_.fd.get(), 0, SEEK_END);
}

void Writer::finish() {
  flush();
  if (destination_.is_own_file) convert_to_file_format();
}

// The features go after the data. Then one write puts the header and the events over the start of the
// pipe format's own, which are longer.
void Writer::convert_to_file_format() {
  const std::size_t events = side_band_event() + 1;
  FileHeader header{.attr_entry_size = written_attr_size + sizeof(Section)};
  header.attrs = {sizeof header + events * sizeof(std::uint64_t), events * header.attr_entry_size};
  header.data = {data_start_, flushed_ - data_start_};

  const auto all_features = features();
  std::string table, contents;
  for (const auto& [feature, content] : all_features) {
    header.features[0] |= std::uint64_t{1} << static_cast<int>(feature);
    append(table,
           Section{flushed_ + all_features.size() * sizeof(Section) + contents.size(), content.size()});
    contents += content;
  }
  std::string start;
  append(start, header);
  for (std::size_t event = 0; event < events; ++event) append(start, id_of_event(event));
  for (std::size_t event = 0; event < events; ++event) {
    start += attr_bytes(event);
    append(start, Section{sizeof header + event * sizeof(std::uint64_t), sizeof(std::uint64_t)});
  }

  try {
    write_all(destination_.fd.get(), table + contents, destination_.name);
    ::lseek(destination_.fd.get(), 0, SEEK_SET);
    write_all(destination_.fd.get(), start, destination_.name);
    flushed_ += table.size() + contents.size();
  } catch (const Error&) {
    cut_back_to(flushed_);
    throw;
  }
}

}  // namespace lockfilter::perfdata
