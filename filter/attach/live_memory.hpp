#pragma once

#include <memory>
#include <string>

#include "kallsyms/memory.hpp"

namespace lockfilter {

/// The running kernel's memory.
class LiveMemory : public kallsyms::Memory {
 public:
  /// It reads through BPF.
  static std::shared_ptr<const LiveMemory> open();

  /// Up to the first zero byte, or as far as it can be read.
  virtual std::string text_at(kallsyms::Address address) const = 0;
  /// The calling thread's task_struct.
  virtual kallsyms::Address current_task() const = 0;
};

}  // namespace lockfilter
