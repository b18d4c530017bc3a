#pragma once

#include <future>
#include <string>
#include <vector>

#include "base/helper_thread.hpp"
#include "profile/unwind/binary.hpp"

namespace lockfilter::record {

/// Copies files to the build-ID cache in the background, so that no disk keeps the recorder from its rings.
class CacheFiller {
 public:
  /// For one recording.
  static constexpr std::uint64_t max_bytes = 1 << 30;

  void add(const unwind::Binary& binary);
  /// Whether a copy is under way that has not yet taken too long.
  bool is_worth_waiting_for();
  /// Waits for the copies while they make progress. Returns why each file that is missing is.
  std::vector<std::string> finish();

 private:
  struct Copy {
    std::string path;
    std::future<void> done;
    std::chrono::steady_clock::time_point asked = std::chrono::steady_clock::now();
  };

  HelperThread copier_;
  std::shared_ptr<std::uint64_t> copied_bytes_ = std::make_shared<std::uint64_t>();  ///< The copier's.
  std::vector<Copy> copies_;
  std::size_t done_ = 0;  ///< How many of them are known to be.
};

}  // namespace lockfilter::record
