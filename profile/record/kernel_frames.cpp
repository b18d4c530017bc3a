#include "profile/record/kernel_frames.hpp"

#include "base/text.hpp"

namespace lockfilter::record {

KernelFrames::KernelFrames()
    : functions_(perfdata::KernelFunctions::running()),
      scheduler_start_(functions_.address_of("__sched_text_start")),
      scheduler_end_(functions_.address_of("__sched_text_end")) {}

// perf ignores the symbols in a recording where they lie in the kernel's mapping, so that is one byte long.
void KernelFrames::introduce_kernel(perfdata::Writer& writer) const {
  const std::uint64_t text = functions_.address_of("_text");
  if (text == 0) return;
  writer.write(perfdata::Mmap{.start = text,
                              .size = 1,
                              .file_offset = text,
                              .path = concat(perfdata::kernel_file, "_text"),
                              .build_id = perfdata::running_kernel_build_id()});
}

void KernelFrames::introduce(const perfdata::Sample& sample, perfdata::Writer& writer) {
  introduce(sample.ip, writer);
  for (const std::uint64_t address : sample.callchain) introduce(address, writer);
}

void KernelFrames::introduce(std::uint64_t address, perfdata::Writer& writer) {
  if (!perfdata::is_kernel_address(address) || address >= PERF_CONTEXT_MAX || !have_names()) return;
  if (!addresses_seen_.insert(address).second) return;
  auto function = functions_.find(address);
  // It may be in a module or a BPF program that is newer than our list.
  if (const auto now = std::chrono::steady_clock::now(); !function && now >= next_reading_) {
    next_reading_ = now + (pause_between_readings_ *= 2);
    functions_ = perfdata::KernelFunctions::running();
    function = functions_.find(address);
  }
  if (function && functions_written_.insert(function->address).second) writer.write(*function);
}

}  // namespace lockfilter::record
