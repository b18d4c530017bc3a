#pragma once

#include <optional>
#include <string>

#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {

/// A FUSE mount with one file. It can be made to take requests and never answer, which no signal interrupts.
class HangingFuse {
 public:
  explicit HangingFuse(const std::string& original);
  HangingFuse(const HangingFuse&) = delete;
  HangingFuse& operator=(const HangingFuse&) = delete;
  ~HangingFuse();

  std::string mount() const { return scratch_.path("mount"); }
  std::string file() const { return mount() + "/program"; }
  const Process& server() const { return *server_; }
  void hang() const { scratch_.write("hang", ""); }

 private:
  Scratch scratch_;
  std::optional<Process> server_;
};

}  // namespace lockfilter::test
