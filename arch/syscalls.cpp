#include <initializer_list>

#include "arch/syscalls.hpp"

namespace lockfilter::arch {
namespace {

struct Syscall {
  std::string_view name;
  unsigned number;
};

std::map<unsigned, std::string_view> with_later_ones(std::initializer_list<Syscall> in_headers) {
  // Linux 6.1's headers end before these, which have the same numbers in both tables.
  constexpr unsigned first_later = 451;
  constexpr std::string_view later[] = {
      "cachestat",        "fchmodat2",      "map_shadow_stack", "futex_wake",        "futex_wait",
      "futex_requeue",    "statmount",      "listmount",        "lsm_get_self_attr", "lsm_set_self_attr",
      "lsm_list_modules", "mseal",          "setxattrat",       "getxattrat",        "listxattrat",
      "removexattrat",    "open_tree_attr", "file_getattr",     "file_setattr",      "listns",
      "rseq_slice_yield", "fchroot"};

  std::map<unsigned, std::string_view> names;
  for (const auto& [call, number] : in_headers) names.emplace(number, call);
  for (unsigned i = 0; i < std::size(later); ++i) names.emplace(first_later + i, later[i]);
  return names;
}

}  // namespace

const std::map<unsigned, std::string_view>& syscall_names(bool of_32_bit_task) {
  static const auto native = with_later_ones({
#include <syscalls_64.inc>
  });
  static const auto compat = with_later_ones({
#include <syscalls_32.inc>
  });
  return of_32_bit_task ? compat : native;
}

}  // namespace lockfilter::arch
