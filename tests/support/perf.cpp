#include "tests/support/perf.hpp"

#include <gtest/gtest.h>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::test {

Words perf_record(const std::string& recording, const Words& arguments) {
  Words command{"perf",           "record", "--quiet", "--no-buildid", "--no-buildid-cache",
                "--no-bpf-event", "-o",     recording};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Words through_lockfilter(const std::string& filter, const Words& command, const Words& options) {
  Words words{lockfilter_path, "run", filter};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

bool await_recording(const std::string& recording) {
  // It writes the header once its events are open, then describes the kernel and the tasks.
  return eventually(
      [&] { return try_read_file(recording).value_or("").find("[kernel.kallsyms]") != std::string::npos; });
}

std::vector<std::string> perf_script(const std::string& recording, const std::string& fields) {
  const Outcome outcome = run({"perf", "script", "-i", recording, "-F", fields});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::vector<std::string> samples;
  for (const std::string_view line : split(outcome.out, '\n')) samples.emplace_back(trim(line));
  return samples;
}

}  // namespace lockfilter::test
