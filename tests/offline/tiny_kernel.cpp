#include "tests/offline/tiny_kernel.hpp"

#include <bpf/btf.h>

#include <memory>

#include "base/text.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {

TinyKernel::TinyKernel() {
  const std::unique_ptr<struct btf, void (*)(struct btf*)> owner{btf__new_empty(), btf__free};
  struct btf* types = owner.get();
  const int mutex = btf__add_struct(types, "mutex", 32);
  const int rwsem = btf__add_struct(types, "rw_semaphore", 40);
  const int mm = btf__add_struct(types, "mm_struct", 128);
  btf__add_field(types, "mmap_lock", rwsem, 16 * 8, 0);
  const int pair = btf__add_array(types, btf__add_int(types, "int", 4, 0), mutex, 2);
  const int mm_pointer = btf__add_ptr(types, mm);
  btf__add_struct(types, "task_struct", 256);
  btf__add_field(types, "mm", mm_pointer, 8 * 8, 0);
  btf__add_field(types, "locks", pair, 64 * 8, 0);
  btf__add_var(types, "chosen_b", BTF_VAR_GLOBAL_ALLOCATED, mutex);
  const int prototype = btf__add_func_proto(types, 0);
  for (const char* name : {"down_read", "up_read", "downgrade_write", "_raw_spin_lock_bh",
                           "_raw_spin_lock_irq", "_raw_spin_lock_irqsave", "_raw_spin_trylock"}) {
    btf__add_func(types, name, BTF_FUNC_GLOBAL, prototype);
  }
  btf__add_typedef(types, "btf_trace_contention_begin", btf__add_ptr(types, prototype));
  __u32 size = 0;
  const auto* bytes = static_cast<const char*>(btf__raw_data(types, &size));
  btf = scratch.write("btf", {bytes, size});
}

std::string TinyKernel::kallsyms(std::uint64_t slide) const {
  const std::string listing = run({"nm", "--numeric-sort", vmlinux}).out;
  std::string text;
  for (const std::string_view line : split(listing, '\n')) {
    text += formatted("{}{}\n", hex(parse_unsigned(line.substr(0, 16), 16).value() + slide).substr(2),
                      line.substr(16));
  }
  return text;
}

}  // namespace lockfilter::test
