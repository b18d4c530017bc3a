#include "tests/record/recording.hpp"

#include <sys/prctl.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::test {
namespace {

/// Keeps the build-ID cache of whoever runs the tests as it was.
const Scratch home;
const int home_is_set = ::setenv("HOME", home.path().c_str(), 1);

}  // namespace

bool calls(const report::Row& row, std::string_view prefix) {
  return std::ranges::any_of(*row.stack,
                             [&](const report::Frame* frame) { return frame->function.starts_with(prefix); });
}

RowTest in(std::string_view prefix) {
  return [prefix](const report::Row& row) { return calls(row, prefix); };
}

Recording::Recording(const Words& arguments, const std::function<void(const Process&)>& meanwhile) {
  Words command{lockfilter_path, "record", "-o", path, "--format", "json"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  Process recorder(command);
  if (meanwhile) {
    recorder.await_err("lockfilter: recording");
    meanwhile(recorder);
    recorder.signal(SIGTERM);
  }
  outcome = recorder.wait();
  if (outcome.status != 0 && !try_read_file(path)) throw std::runtime_error(outcome.err);
  const auto json = nlohmann::json::parse(outcome.out, nullptr, false);
  for (const auto& [key, value] : json.items()) {
    if (value.is_number()) summary[key] = value;
  }
  profile = report::read_profile(open_for_reading(path).get(), path);
  if (profile.metrics.empty()) profile.metrics.emplace_back();
}

std::uint64_t Recording::samples(const RowTest& test) const {
  std::uint64_t total = 0;
  for (const report::Row& row : rows()) total += test(row) ? row.samples : 0;
  return total;
}

std::uint64_t Recording::weight(const RowTest& test) const {
  std::uint64_t total = 0;
  for (const report::Row& row : rows()) total += test(row) ? row.weight : 0;
  return total;
}

std::ostream& operator<<(std::ostream& stream, const Recording& recording) {
  return stream << recording.outcome.err << report::text(recording.profile, {}, {30, 200});
}

std::function<int()> looping(const char* name, const std::function<void()>& step) {
  return [name, step]() -> int {
    ::prctl(PR_SET_NAME, name);
    while (true) step();
  };
}

void await_name(const Process& process, std::string_view name) {
  ASSERT_TRUE(eventually([&] { return trim(read_file(formatted("/proc/{}/comm", process.pid()))) == name; }));
}

}  // namespace lockfilter::test
