#pragma once

#include "filter/attach/bpf_support.hpp"
#include "kallsyms/memory.hpp"

struct probe_bpf;

namespace lockfilter {

/// The running kernel's memory, read through BPF.
class LiveMemory : public kallsyms::Memory {
 public:
  LiveMemory();
  ~LiveMemory() override;

  bool read(kallsyms::Address address, std::span<std::uint8_t> bytes) const override;
  /// Up to the first zero byte, or as far as it can be read.
  std::string text_at(kallsyms::Address address) const;
  /// The calling thread's task_struct.
  kallsyms::Address current_task() const;

 private:
  SkeletonPtr<probe_bpf> probe_;
};

}  // namespace lockfilter
