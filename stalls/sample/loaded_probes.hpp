#pragma once

#include "stalls/sample/probes.hpp"

namespace lockfilter::stalls::sample {

/// What takes long to set up, and can serve one session after another. Nothing is attached at first.
struct LoadedProbes {
  explicit LoadedProbes(Options given);

  const Options options;
  const std::shared_ptr<const LiveMachine> machine;
  const std::shared_ptr<const Selection> selection;
  Probes probes;
};

}  // namespace lockfilter::stalls::sample
