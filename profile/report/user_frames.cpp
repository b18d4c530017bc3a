#include "profile/report/user_frames.hpp"

#include "base/process.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/report/file_search.hpp"

namespace lockfilter::report {
namespace {

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

void UserFrames::append(std::int32_t pid, const std::shared_ptr<const perfdata::Mmap>& mmap,
                        std::uint64_t address, Stack& stack) {
  if (!mmap) {
    // Following frame pointers through code that has none gives arbitrary numbers, not worth telling apart.
    stack.push_back(address == perfdata::truncated_stack_mark ? truncated_ : unknown_);
  } else if (File* file = file_of(mmap)) {
    const std::uint64_t offset = address - mmap->start + mmap->file_offset;
    Stack& frames = file->frames_at_offset[offset];
    if (frames.empty()) frames = frames_at(*file, mmap->path, offset);
    for (const Frame* frame : frames) stack.push_back(frame);
  } else {
    stack.push_back(generated_frame(pid, address));
  }
}

void UserFrames::note_start(std::int32_t pid, std::chrono::nanoseconds start) {
  generated_.try_emplace(pid, pid, start);
}

const Frame* UserFrames::intern(std::string_view function, std::string_view file, const SourceLine& line) {
  return &*frames_.insert({printable(function), printable(file), false, printable(line.file), line.line})
               .first;
}

const Frame* UserFrames::generated_frame(std::int32_t pid, std::uint64_t address) {
  auto known = generated_.find(pid);
  if (known == generated_.end()) {
    // The process that has the number now may be a later one.
    const auto start = start_of_process(pid).value_or(std::chrono::nanoseconds{});
    known = generated_
                .try_emplace(pid, pid,
                             start <= naming_.recording_ended.value_or(start) ? start : decltype(start){})
                .first;
  }
  GeneratedCode& code = known->second;
  const Frame*& frame = code.frame_at_address[address];
  if (frame == nullptr) {
    const std::string name = code.names.name_at(address);
    frame = intern(name.empty() ? hex(address) : name, "[generated]");
  }
  return frame;
}

Stack UserFrames::frames_at(const File& file, const std::string& path, std::uint64_t offset) {
  std::string name = file.functions ? file.functions->name_at(offset) : "";
  if (name.empty()) name = formatted("{}+{}", last_component(path), hex(offset));
  Stack frames;
  if (file.functions) {
    for (const SourceLine& line : file.functions->lines_at(offset)) {
      frames.push_back(
          intern(line.inlined_function.empty() ? name : demangled(line.inlined_function), path, line));
    }
  }
  if (frames.empty()) frames.push_back(intern(name, path));
  return frames;
}

Fd UserFrames::open_in_time(const perfdata::Mmap& mmap, const std::string& build_id) {
  const auto open = [mmap, build_id, naming = naming_] { return open_recorded_file(mmap, build_id, naming); };
  if (naming_.debuginfod) return open();  // A download takes as long as it takes.
  if (auto file = opener_.try_call(open)) return std::move(*file);
  throw Error(ErrorKind::failure, mmap.path + " could not be read in time");
}

UserFrames::File* UserFrames::file_of(const std::shared_ptr<const perfdata::Mmap>& mmap) {
  const auto [known, is_new_mmap] = file_of_mmap_.try_emplace(mmap);
  if (!is_new_mmap || (mmap->build_id.empty() && mmap->is_generated())) return known->second;

  const auto listed = build_ids_.find(mmap->path);
  const std::string& id =
      mmap->build_id.empty() && listed != build_ids_.end() ? listed->second : mmap->build_id;
  const auto [entry, is_new_file] = files_.try_emplace({mmap->path, id, mmap->inode});
  File& file = entry->second;
  if (is_new_file && (!id.empty() || mmap->path.starts_with('/'))) {
    try {
      file.functions.emplace(open_in_time(*mmap, id), mmap->path, naming_);
      if (naming_.lines && !file.functions->has_lines() && mmap->path.starts_with('/')) {
        files_without_lines_.emplace_back(last_component(mmap->path));
      }
    } catch (const Error& error) {
      unread_files_.emplace_back(error.what());
    }
  }
  return known->second = &file;
}

std::vector<std::string> UserFrames::warnings() const {
  std::vector<std::string> warnings;
  if (!unread_files_.empty())
    warnings.push_back("some frames have no names: " + first_few(unread_files_, "; "));
  if (!files_without_lines_.empty()) {
    warnings.push_back("some frames have no lines: found no debug information for " +
                       first_few(files_without_lines_, ", "));
  }
  for (const auto& [pid, code] : generated_) {
    if (std::string warning = code.names.warning(); !warning.empty()) warnings.push_back(std::move(warning));
  }
  for (std::string& warning : warnings) warning = printable(warning);
  return warnings;
}

}  // namespace lockfilter::report
