#include <cpuid.h>

#include "arch/kernel.hpp"

namespace lockfilter::arch {

bool is_under_hypervisor() {
  constexpr unsigned hypervisor_bit = 1U << 31;
  unsigned unused = 0, features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) == 0 || (features & hypervisor_bit) != 0;
}

}  // namespace lockfilter::arch
