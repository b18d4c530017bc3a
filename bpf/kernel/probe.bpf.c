// SPDX-License-Identifier: MIT OR GPL-2.0
// Reads kernel memory for user space. These are run by hand and never attached. They use no CO-RE,
// which would make libbpf parse the kernel's BTF once more.
#include "arch/bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u8 buffer[1 << 18];

SEC("raw_tp")
int lf_read(const __u64* arguments) {
  const __u64 size = arguments[1];
  return size <= sizeof buffer && bpf_probe_read_kernel(buffer, size, (void*)arguments[0]) == 0;
}

SEC("raw_tp")
int lf_read_text(const __u64* arguments) {
  enum { LONGEST_TEXT = 4096 };
  return bpf_probe_read_kernel_str(buffer, LONGEST_TEXT, (void*)arguments[0]) > 0;
}

SEC("raw_tp")
int lf_find_caller(void) {
  *(__u64*)buffer = bpf_get_current_task();
  return 1;
}
