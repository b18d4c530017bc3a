#include "profile/record/kernel_frames.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "kallsyms/build_id.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::record {

bool KernelFrames::is_hook_site(std::uint64_t address) const {
  constexpr std::uint64_t after_endbr_and_call = 9;
  const auto function = symbols_.find_known(address);
  return function && address - function->address <= after_endbr_and_call && is_in_lock_hook(address);
}

bool KernelFrames::is_in_lock_hook(std::uint64_t address) const {
  const auto function = symbols_.find_known(address);
  // The kernel lists BPF programs and trampolines only with net.core.bpf_jit_kallsyms.
  if (!function) return have_names();
  const auto starts_name = [&](std::string_view prefix) { return function->name.starts_with(prefix); };
  constexpr std::string_view prefixes[] = {"bpf_prog_",    "bpf_trampoline_", "bpf_trace_run",
                                           "__bpf_trace_", "__traceiter_",    "__mmap_lock_do_trace_"};
  return std::ranges::any_of(prefixes, starts_name) ||
         std::ranges::count(kallsyms::lock_functions(), function->name, &kallsyms::LockFunction::name) > 0;
}

// perf wants a mapping of the kernel, but must not use it for our functions, which have mappings of their
// own. Where it finds the kernel's symbols it stretches the mapping over all of them, and perf 7.3 crashes on
// the overlap. So this one is a byte long, and lies where there is no code.
void KernelFrames::introduce_kernel(perfdata::Writer& writer) const {
  constexpr std::uint64_t nowhere = 0xffff'8000'0000'0000;
  if (!have_names()) return;
  writer.write(perfdata::Mmap{.start = nowhere,
                              .size = 1,
                              .file_offset = nowhere,
                              .path = formatted("{}_text", perfdata::kernel_file),
                              .build_id = kallsyms::running_build_id()});
}

void KernelFrames::introduce(const perfdata::Sample& sample, perfdata::Writer& writer) {
  introduce(sample.ip, writer);
  for (const std::uint64_t address : sample.callchain) introduce(address, writer);
}

void KernelFrames::introduce(std::uint64_t address, perfdata::Writer& writer) {
  if (!perfdata::is_kernel_address(address) || address >= PERF_CONTEXT_MAX || !have_names()) return;
  if (!addresses_seen_.insert(address).second) return;
  const auto function = symbols_.find(address);
  if (function && functions_written_.insert(function->address).second)
    writer.write(perfdata::KernelSymbol{function->address, function->size, function->name});
}

}  // namespace lockfilter::record
