#include "filter/attach/gate.hpp"

#include <bpf/bpf.h>

#include <array>
#include <cerrno>

#include "filter/attach/bpf_support.hpp"

namespace lockfilter {
namespace {
constexpr __u32 only_entry = 0;
}

Gate::Gate(bpf_prog_type type, int filter_fd)
    : jump_table_(bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "lf_gate", sizeof only_entry, sizeof filter_fd, 1,
                                 nullptr)) {
  if (!jump_table_ || bpf_map_update_elem(jump_table_.get(), &only_entry, &filter_fd, BPF_ANY) != 0) {
    throw load_error(errno, "the filter's stub");
  }
  // bpf_tail_call(context, &jump_table, 0); return 1;
  const std::array<bpf_insn, 6> code{{
      {BPF_LD | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, jump_table_.get()},
      {},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, 0, 0, only_entry},
      {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_tail_call},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1},
      {BPF_JMP | BPF_EXIT},
  }};
  stub_.reset(bpf_prog_load(type, "lf_gate", "Dual MIT/GPL", code.data(), code.size(), nullptr));
  if (!stub_) throw load_error(errno, "the filter's stub");
}

// libbpf's own link would disable and close the caller's event when it is destroyed.
Fd Gate::attach(int perf_fd, std::uint64_t cookie) const {
  bpf_link_create_opts options{.sz = sizeof options};
  options.perf_event.bpf_cookie = cookie;
  return Fd{bpf_link_create(stub_.get(), perf_fd, BPF_PERF_EVENT, &options)};
}

std::uint64_t Gate::skipped_runs() const { return recursion_misses(stub_.get()); }

void Gate::open_wide() const { bpf_map_delete_elem(jump_table_.get(), &only_entry); }

}  // namespace lockfilter
