#include "profile/report/symbolizer.hpp"

#include <linux/perf_event.h>

#include "base/text.hpp"
#include "kallsyms/build_id.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/report/file_search.hpp"

namespace lockfilter::report {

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
  bool past_call = false;  // A return address may be the first byte of the next function.
  for (const std::uint64_t address : sample.callchain) {
    if (address >= PERF_CONTEXT_MAX) {
      in_kernel = address == PERF_CONTEXT_KERNEL;
      past_call = false;
    } else if (address != 0) {
      append_frames(sample, in_kernel, address, past_call, stack);
      past_call = true;
    }
  }
  if (stack.empty()) append_frames(sample, sample.in_kernel, sample.ip, false, stack);
}

void Symbolizer::append_frames(const perfdata::Sample& sample, bool in_kernel, std::uint64_t address,
                               bool past_call, Stack& stack) {
  if (in_kernel) {
    stack.push_back(kernel_frame(address));
    return;
  }
  if (past_call && address != perfdata::truncated_stack_mark) --address;
  user_frames_.append(sample.pid, spaces_.find(sample.pid, address), address, stack);
}

std::string Symbolizer::build_id_of(const perfdata::Mmap& mmap, const std::string& path) const {
  const auto listed = build_ids_.find(path);
  return mmap.build_id.empty() && listed != build_ids_.end() ? listed->second : mmap.build_id;
}

const Frame* Symbolizer::kernel_frame(std::uint64_t address) {
  const Frame*& frame = kernel_frames_[address];
  if (frame == nullptr)
    frame = &*frames_.insert({printable(kernel_function(address)), std::string(perfdata::kernel_file), true})
                  .first;
  return frame;
}

std::string Symbolizer::kernel_function(std::uint64_t address) {
  if (address == 0) return "[unknown]";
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
  if (!build_id.empty() && !same_build(build_id, kallsyms::running_build_id())) return;

  auto running = kallsyms::Functions::running();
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
  std::vector<std::string> warnings = user_frames_.warnings();
  if (!kernel_warning_.empty()) warnings.push_back(kernel_warning_);
  return warnings;
}

}  // namespace lockfilter::report
