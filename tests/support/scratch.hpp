#pragma once

#include <string>
#include <string_view>

namespace lockfilter::test {

/// A temporary folder that goes away with all that is in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(std::string_view name = "") const;
  /// Returns the new file's path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::string folder_;
};

}  // namespace lockfilter::test
