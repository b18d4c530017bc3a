#pragma once

#include "profile/blame/findings.hpp"
#include "profile/perfdata/writer.hpp"

namespace lockfilter::blame {

/// A perf.data whose samples are holders' stacks, each weighted by the waiting that it caused.
class Recording {
 public:
  Recording(perfdata::Destination destination, std::vector<std::string> command_line);

  void finish(const Findings& findings, const std::vector<std::string>& warnings);

 private:
  perfdata::Writer writer_;
};

}  // namespace lockfilter::blame
