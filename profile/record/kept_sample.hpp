#pragma once

#include <memory>
#include <string>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::unwind {
class Binary;
}

namespace lockfilter::record {

/// A sample that owns all that it refers to, so that it can wait to be written.
struct KeptSample {
  /// The mapping that an address of the sample was in, when it was taken.
  struct Mapping {
    std::shared_ptr<const perfdata::Mmap> mmap;
    std::shared_ptr<unwind::Binary> binary;
  };

  perfdata::Sample sample;  ///< Its callchain, its raw data and its lock's name are not set.
  std::vector<std::uint64_t> callchain;
  std::string comm, lock;
  /// If not 0, an interval counts only from when the lock at this address gets a waiter.
  std::uint64_t lock_without_waiter = 0;
  /// If not 0, it counts only between these times.
  std::uint64_t from = 0, until = 0;
  std::uint64_t throttle_clock = 0;  ///< As the task began to wait for a CPU. See lf_return.
  std::uint32_t task = 0;            ///< The kernel's own number for it.
  std::string raw;
  std::vector<Mapping> mappings;
};

}  // namespace lockfilter::record
