// Debian's perf, as a client.
#pragma once

#include "tests/support/process.hpp"

namespace lockfilter::test {

/// The command, with the options that make it start quickly in a guest.
Words perf_record(const std::string& recording, const Words& arguments);
Words through_lockfilter(const std::string& filter, const Words& command, const Words& options = {});

/// Waits until a perf record has opened its events, and is about to enable them or has.
bool await_recording(const std::string& recording);

/// One line for each sample.
std::vector<std::string> perf_script(const std::string& recording, const std::string& fields);

}  // namespace lockfilter::test
