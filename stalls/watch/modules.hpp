#pragma once

#include <string>

#include "base/helper_thread.hpp"

namespace lockfilter::watch {

/// Notices when modules come and go. Listing them can wait for module_mutex, so that is done in the
/// background.
class Modules {
 public:
  Modules() { look(); }

  /// Starts a listing, unless one is under way.
  void look();
  /// Whether one has come since the last call that differs from the one before.
  bool have_changed();

 private:
  HelperThread helper_;
  std::future<std::string> listing_;
  std::optional<std::string> known_;
};

}  // namespace lockfilter::watch
