#pragma once

#include <chrono>
#include <string>

#include "cli/output.hpp"
#include "profile/record/recorder.hpp"

namespace lockfilter::cli {

/// A line on stderr that is rewritten while recording, if that is a terminal, and erased at the end.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const record::Recorder& recorder);

 private:
  bool enabled_;
  std::chrono::steady_clock::time_point next_;
};

void print_summary(const record::Summary& summary, const std::string& output);
Json json_of(const record::Summary& summary);

}  // namespace lockfilter::cli
