#include "blame/live_kernel.hpp"

namespace lockfilter::blame {

LiveKernel::LiveKernel(const LiveMachine& machine)
    : is_realtime_(machine.kernel().is_realtime()),
      symbols_(machine.functions()),
      slab_caches_(machine),
      cgroups_(machine),
      names_(machine) {}

std::string LiveKernel::function_at(Address address) {
  return std::string(symbols_.find(address).value_or(kallsyms::Function{}).name);
}

}  // namespace lockfilter::blame
