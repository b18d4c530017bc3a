#pragma once

#include <string>

#include "lockfilter/lockfilter.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {

/// The files of tiny_kernel.c.
class TinyKernel {
 public:
  /// Its BTF has the rwsem's functions, but lacks _raw_spin_unlock as if that were inlined.
  TinyKernel();

  /// As /proc/kallsyms would show it after KASLR had moved it by `slide`.
  std::string kallsyms(std::uint64_t slide = 0) const;
  Kernel open() const { return Kernel::from_files({.btf = btf, .vmlinux = vmlinux}); }

  const Scratch scratch;
  const std::string vmlinux = LOCKFILTER_BINARY_DIR "/tests/offline/tiny_vmlinux";
  std::string btf;
};

}  // namespace lockfilter::test
