#include "stalls/sample/loaded_probes.hpp"

namespace lockfilter::stalls::sample {
namespace {

std::shared_ptr<const LiveMachine> open_machine(const Options& options) {
  check_exists(options.target);
  auto machine = LiveMachine::open(options.system_map);
  machine->start_reading_symbols();  // That takes as long as loading the programs.
  return machine;
}

}  // namespace

LoadedProbes::LoadedProbes(Options given)
    : options(std::move(given)),
      machine(open_machine(options)),
      selection(select_waits(options, machine)),
      probes(selection, options) {}

}  // namespace lockfilter::stalls::sample
