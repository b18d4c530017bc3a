#include "filter/attach/live_memory.hpp"

#include <probe.skel.h>

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"
#include "filter/attach/bpf_support.hpp"

namespace lockfilter {
namespace {

class BpfMemory : public LiveMemory {
 public:
  BpfMemory() : probe_(open_skeleton<probe_bpf>("BPF programs")) { load_skeleton(probe_, "BPF programs"); }

  bool read(kallsyms::Address address, std::span<std::uint8_t> bytes) const override {
    for (std::size_t done = 0; done < bytes.size();) {
      const std::size_t size = std::min(bytes.size() - done, sizeof probe_->bss->buffer);
      if (run_by_hand(probe_->progs.lf_read, {address + done, size}) != 1) return false;
      std::memcpy(&bytes[done], probe_->bss->buffer, size);
      done += size;
    }
    return true;
  }

  std::string text_at(kallsyms::Address address) const override {
    const std::uint32_t size = run_by_hand(probe_->progs.lf_read_text, {address}).value_or(0);
    return size > 0 ? reinterpret_cast<const char*>(probe_->bss->buffer) : "";
  }

  kallsyms::Address current_task() const override {
    if (!run_by_hand(probe_->progs.lf_find_caller)) throw errno_error("cannot run a BPF program");
    kallsyms::Address task = 0;
    std::memcpy(&task, probe_->bss->buffer, sizeof task);
    return task;
  }

 private:
  SkeletonPtr<probe_bpf> probe_;
};

}  // namespace

std::shared_ptr<const LiveMemory> LiveMemory::open() { return std::make_shared<BpfMemory>(); }

}  // namespace lockfilter
