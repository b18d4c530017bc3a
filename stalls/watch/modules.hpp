#pragma once

#include <string>

#include "base/helper_thread.hpp"

namespace lockfilter::stalls::watch {

/// Notices when modules come and go. Listing them can wait for module_mutex, so that is done in the
/// background.
class Modules {
 public:
  Modules() { check(); }

  /// Starts a listing, unless one is under way.
  void check();
  /// Whether one has come since the last call that differs from the one before.
  bool have_changed();

 private:
  HelperThread helper_;
  std::future<std::string> listing_;
  std::optional<std::string> known_;
};

}  // namespace lockfilter::stalls::watch
