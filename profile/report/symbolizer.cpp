#include "profile/report/symbolizer.hpp"

#include <linux/perf_event.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"
#include "profile/perfdata/format.hpp"

namespace lockfilter::report {
namespace {

/// Old recordings pad a short ID with zeros.
bool same_build(std::string_view recorded, std::string_view actual) {
  actual = actual.substr(0, perfdata::max_build_id_size);
  return !actual.empty() && recorded.starts_with(actual) &&
         recorded.find_first_not_of('\0', actual.size()) == std::string_view::npos;
}

/// As opposed to "[vdso]", "//anon" and the like.
bool is_path(std::string_view name) { return name.starts_with('/') && !name.starts_with("//"); }

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

void Symbolizer::add(const perfdata::Mmap& mmap) {
  if (mmap.pid != -1) {
    spaces_.map(mmap);
  } else if (mmap.path.starts_with(perfdata::kernel_file)) {
    kernel_mmap_ = mmap;
  }
}

void Symbolizer::add(const perfdata::KernelSymbol& symbol) {
  const std::uint64_t end = symbol.address + std::min<std::uint64_t>(symbol.size, ~symbol.address);
  const auto first = recorded_symbols_.lower_bound(symbol.address), last = recorded_symbols_.lower_bound(end);
  if (first != last) kernel_frames_.clear();  // A BPF program has taken the place of another.
  recorded_symbols_.erase(first, last);
  recorded_symbols_[symbol.address] = {symbol.size, std::string(symbol.name)};
}

void Symbolizer::symbolize(const perfdata::Sample& sample, Stack& stack) {
  stack.clear();
  bool in_kernel = sample.in_kernel;
  std::uint64_t past_call = 0;  // A return address may be the first byte of the next function.
  for (const std::uint64_t address : sample.callchain) {
    if (address >= PERF_CONTEXT_MAX) {
      in_kernel = address == PERF_CONTEXT_KERNEL;
      past_call = 0;
    } else if (address != 0) {
      stack.push_back(in_kernel ? kernel_frame(address) : user_frame(sample.pid, address - past_call));
      past_call = 1;
    }
  }
  if (stack.empty())
    stack.push_back(sample.in_kernel ? kernel_frame(sample.ip) : user_frame(sample.pid, sample.ip));
}

const Frame* Symbolizer::intern(std::string_view function, std::string_view file, bool in_kernel) {
  return &*frames_.insert({printable(function), printable(file), in_kernel}).first;
}

const Frame* Symbolizer::user_frame(std::int32_t pid, std::uint64_t address) {
  const auto& mmap = spaces_.find(pid, address);
  // Following frame pointers through code that has none gives arbitrary numbers, not worth telling apart.
  if (!mmap) return intern("[unknown]", "", false);

  File& file = file_of(mmap);
  const std::uint64_t offset = address - mmap->start + mmap->file_offset;
  const Frame*& frame = file.frame_at_offset[offset];
  if (frame == nullptr) {
    const std::string name = file.functions ? file.functions->name_at(offset) : "";
    frame =
        intern(name.empty() ? concat(last_component(mmap->path), "+", hex(offset)) : name, mmap->path, false);
  }
  return frame;
}

std::string Symbolizer::build_id_of(const perfdata::Mmap& mmap, const std::string& path) const {
  const auto listed = build_ids_.find(path);
  return mmap.build_id.empty() && listed != build_ids_.end() ? listed->second : mmap.build_id;
}

Symbolizer::File& Symbolizer::file_of(const std::shared_ptr<const perfdata::Mmap>& mmap) {
  File*& file = file_of_mmap_[mmap];
  if (file == nullptr) {
    const auto [entry, is_new] = files_.try_emplace({mmap->path, build_id_of(*mmap, mmap->path)});
    file = &entry->second;
    if (is_new && is_path(mmap->path)) file->functions = read_functions(mmap->path, entry->first.second);
  }
  return *file;
}

std::optional<ElfFunctions> Symbolizer::read_functions(const std::string& path, const std::string& build_id) {
  try {
    ElfFunctions functions(path);
    if (build_id.empty() || same_build(build_id, functions.build_id())) return functions;
    unread_files_.push_back(path + " is not the file that was recorded");
  } catch (const Error& error) {
    unread_files_.emplace_back(error.what());
  }
  return std::nullopt;
}

const Frame* Symbolizer::kernel_frame(std::uint64_t address) {
  const Frame*& frame = kernel_frames_[address];
  if (frame == nullptr) frame = intern(kernel_function(address), perfdata::kernel_file, true);
  return frame;
}

std::string Symbolizer::kernel_function(std::uint64_t address) {
  if (auto symbol = recorded_symbols_.upper_bound(address); symbol != recorded_symbols_.begin()) {
    --symbol;
    if (address - symbol->first < symbol->second.size) return symbol->second.name;
  }
  // Modules do not move with the kernel from one boot to the next, so only the kernel's own text counts.
  const bool in_image = kernel_mmap_ && address - kernel_mmap_->start < kernel_mmap_->size;
  if (in_image && !kallsyms_) read_kallsyms();
  const auto symbol = in_image && kallsyms_ ? kallsyms_->find(address + kernel_shift_) : std::nullopt;
  return symbol ? std::string(symbol->name) : hex(address);
}

// perf's recordings hold no kernel symbols. They do give one symbol's address, in the mapping's name and
// offset.
void Symbolizer::read_kallsyms() {
  kallsyms_.emplace();
  if (!kernel_mmap_) return;
  const std::string build_id = build_id_of(*kernel_mmap_, std::string(perfdata::kernel_file));
  kernel_warning_ =
      "kernel frames have no names: the recording holds none, and is from another kernel or boot";
  if (!build_id.empty() && !same_build(build_id, perfdata::running_kernel_build_id())) return;

  perfdata::KernelFunctions running(try_read_file("/proc/kallsyms").value_or(""));
  if (running.empty()) {
    kernel_warning_ = "kernel frames have no names: /proc/kallsyms shows addresses only with CAP_SYSLOG";
    return;
  }
  const std::uint64_t reference = running.address_of(kernel_mmap_->path.substr(perfdata::kernel_file.size()));
  kernel_shift_ = reference - kernel_mmap_->file_offset;
  if (reference == 0 || kernel_mmap_->file_offset == 0 || (build_id.empty() && kernel_shift_ != 0)) return;
  kallsyms_ = std::move(running);
  kernel_warning_.clear();
}

std::vector<std::string> Symbolizer::warnings() const {
  std::vector<std::string> warnings;
  if (!kernel_warning_.empty()) warnings.push_back(kernel_warning_);
  if (!unread_files_.empty()) {
    const std::size_t others = unread_files_.size() - 1;
    warnings.push_back(concat("some frames have no names: ", unread_files_.front(),
                              others > 0 ? concat(" (and ", others, " more)") : ""));
  }
  return warnings;
}

}  // namespace lockfilter::report
