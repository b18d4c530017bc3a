#include "filter/attach/live_memory.hpp"

#include <probe.skel.h>

#include <algorithm>
#include <cstring>

#include "base/system_error.hpp"

namespace lockfilter {

LiveMemory::LiveMemory() : probe_(open_skeleton<probe_bpf>("BPF programs")) {
  load_skeleton(*probe_, "BPF programs");
}

LiveMemory::~LiveMemory() = default;

bool LiveMemory::read(kallsyms::Address address, std::span<std::uint8_t> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t size = std::min(bytes.size() - done, sizeof probe_->bss->buffer);
    if (run_by_hand(probe_->progs.lf_read, {address + done, size}) != 1) return false;
    std::memcpy(&bytes[done], probe_->bss->buffer, size);
    done += size;
  }
  return true;
}

std::string LiveMemory::text_at(kallsyms::Address address) const {
  const std::uint32_t size = run_by_hand(probe_->progs.lf_read_text, {address}).value_or(0);
  return size > 0 ? reinterpret_cast<const char*>(probe_->bss->buffer) : "";
}

kallsyms::Address LiveMemory::current_task() const {
  if (!run_by_hand(probe_->progs.lf_find_caller)) throw errno_error("cannot run a BPF program");
  kallsyms::Address task = 0;
  std::memcpy(&task, probe_->bss->buffer, sizeof task);
  return task;
}

}  // namespace lockfilter
