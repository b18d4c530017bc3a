#pragma once

#include <memory>

#include "profile/blame/findings.hpp"
#include "profile/blame/options.hpp"

namespace lockfilter::blame {

/// One run of blame: times the target's waits for kernel locks, and samples who holds those locks.
class Investigation {
 public:
  /// Loads and attaches everything, but counts nothing yet.
  explicit Investigation(const Options& options);
  Investigation(const Investigation&) = delete;
  Investigation& operator=(const Investigation&) = delete;
  ~Investigation();

  void start();
  /// Takes in what the kernel has reported. Call it at least ten times a second.
  /// With Options::over, returns the waits that have ended since the last call.
  std::vector<LongWait> collect();
  /// The same for the last time, with the waits that have not ended. It detaches nothing, since that can
  /// wait.
  std::vector<LongWait> stop();

  /// After stop(): the `count` locks that were waited for most.
  Findings findings(std::size_t count);
  /// Looks up the slab cache of a lock that has no name, which is slow.
  void find_slab_cache(LockBlame& lock) const;
  /// Whether this kernel allows the hooks that --lock may need.
  bool can_track() const;
  void warn(std::string warning);
  /// Later calls add to the end.
  const std::vector<std::string>& warnings() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockfilter::blame
