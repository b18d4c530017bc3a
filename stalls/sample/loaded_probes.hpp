#pragma once

#include "stalls/sample/probes.hpp"

namespace lockfilter::blame {

/// What takes long to set up, and can serve one investigation after another. Nothing is attached at first.
struct Instruments {
  explicit Instruments(Options given);

  const Options options;
  const std::shared_ptr<const LiveMachine> machine;
  const std::shared_ptr<const Selection> selection;
  Probes probes;
};

}  // namespace lockfilter::blame
