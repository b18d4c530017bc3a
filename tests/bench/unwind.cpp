// Stops a command every so often, then unwinds those stacks with our unwinder and with libdw's.
// usage: unwind_bench libdw|sources SAMPLES COMMAND...
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "tests/unwind/libdw_unwinder.hpp"

namespace lockfilter {
namespace {

using test::Capture;
using unwind::Ending;
using unwind::RuleSource;
using unwind::Unwinder;

struct Samples {
  std::vector<Capture> captures;
  std::vector<test::LoadedCode> code;

  /// With files opened afresh, so that none of their tables has been read.
  unwind::AddressSpace new_space() const {
    std::vector<test::LoadedCode> fresh = code;
    std::uint32_t serial = 0;
    for (auto& piece : fresh) {
      auto& binary = piece.region.binary;
      if (binary)
        binary = std::make_shared<unwind::Binary>(Fd{::dup(binary->file()->fd())}, binary->path(), ++serial);
    }
    return test::address_space_of(fresh);
  }
};

Samples sample(const std::vector<std::string>& command, std::size_t count) {
  test::Tracee tracee{command};
  Samples samples;
  while (samples.captures.size() < count && tracee.run_for(std::chrono::microseconds{150})) {
    samples.captures.push_back(tracee.capture());
  }
  unwind::Binaries binaries;
  samples.code = tracee.code(binaries);
  return samples;
}

/// CPU nanoseconds to unwind every capture once. Each is first copied, untimed, so that it is in the
/// processor's cache as it is in a recorder.
template <class Unwind>
double time_pass(const Samples& samples, const Unwind& unwind) {
  const auto now = [] {
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
  };
  constexpr std::size_t batch_size = 32;
  std::vector<Capture> batch;
  double total = 0;
  for (std::size_t first = 0; first < samples.captures.size(); first += batch_size) {
    const auto begin = samples.captures.begin() + first;
    batch.assign(begin, begin + std::min(batch_size, samples.captures.size() - first));
    const double start = now();
    for (const Capture& capture : batch) unwind(capture);
    total += now() - start;
  }
  return total;
}

/// The first pass starts from nothing; the second meets the same stacks again. Each is the best of five.
struct Times {
  double cold = 1e18;
  double cached = 1e18;

  template <class Unwind>
  void add_round(const Samples& samples, const Unwind& unwind) {
    cold = std::min(cold, time_pass(samples, unwind));
    cached = std::min(cached, time_pass(samples, unwind));
  }
};
constexpr int rounds = 5;

void time_ours(const Samples& samples, unwind::Tables tables, Times& times) {
  const unwind::AddressSpace space = samples.new_space();
  Unwinder unwinder{tables};
  times.add_round(samples, [&](const Capture& capture) { unwinder.unwind(space, capture.snapshot()); });
}

void compare_with_libdw(const Samples& samples) {
  const unwind::AddressSpace space = samples.new_space();
  test::LibdwUnwinder reference{samples.code};
  Unwinder unwinder;
  std::size_t equal = 0, complete = 0, frames = 0, by_sframe = 0;
  std::array<std::size_t, 3> too_deep{};
  for (const Capture& capture : samples.captures) {
    const unwind::Stack stack = unwinder.unwind(space, capture.snapshot());
    equal += test::addresses_of(stack) == reference.unwind(capture);
    complete += stack.ending == Ending::complete;
    frames += stack.frames.size();
    by_sframe += std::ranges::count(stack.frames, RuleSource::sframe, &unwind::Frame::source);
    for (std::size_t i = 0; i < too_deep.size(); ++i) {
      too_deep[i] += unwinder.unwind(space, capture.snapshot(8192 << i)).ending == Ending::too_deep;
    }
  }

  Times ours, theirs;
  for (int round = 0; round < rounds; ++round) {
    time_ours(samples, {}, ours);
    test::LibdwUnwinder libdw{samples.code};
    theirs.add_round(samples, [&](const Capture& capture) { libdw.unwind(capture); });
  }
  const double count = samples.captures.size();
  fmt::print("  {} stacks of {:.1f} frames, {:.0f}% by SFrame: {:.2f}% equal to libdw's, {:.2f}% complete\n",
             count, frames / count, 100.0 * by_sframe / frames, 100 * equal / count, 100 * complete / count);
  fmt::print("  deeper than 8, 16, 32 KiB: {:.1f}%, {:.1f}%, {:.1f}%\n", 100 * too_deep[0] / count,
             100 * too_deep[1] / count, 100 * too_deep[2] / count);
  for (const auto& [name, pass] : {std::pair{"cold", &Times::cold}, std::pair{"cached", &Times::cached}}) {
    fmt::print("  {:6} {:5.0f} ns a stack; libdw {:5.0f}: {:.1f} times as fast\n", name, ours.*pass / count,
               theirs.*pass / count, theirs.*pass / ours.*pass);
  }
}

/// Times each kind of rule alone on the program's own frames. Here "cold" is a rule that is not cached.
void time_each_source(const Samples& samples) {
  const unwind::AddressSpace space = samples.new_space();
  const auto own = [&](const unwind::Frame& frame) {
    return frame.region && frame.region->binary &&
           frame.region->binary->path() == samples.code[0].region.binary->path();
  };
  Unwinder unwinder;
  // The copy is cut where the program's frames end, which leaves out the C library's.
  Samples cut{.code = samples.code};
  std::vector<unwind::Frame> frames;
  for (Capture capture : samples.captures) {
    const auto stack = unwinder.unwind(space, capture.snapshot()).frames;
    const auto last = std::ranges::find_if_not(stack, own);
    if (last - stack.begin() < 4 || last == stack.end()) continue;
    frames.insert(frames.end(), stack.begin(), last);
    capture.memory.resize(Capture::red_zone + last->sp - 8 - stack[0].sp);
    cut.captures.push_back(std::move(capture));
  }
  const Samples once{.captures = std::vector<Capture>(1)};
  using Source = std::pair<const char*, unwind::Tables>;
  for (const auto& source : {Source{"frame pointer", {false, false}}, Source{"SFrame", {true, false}},
                             Source{".eh_frame", {false, true}}}) {
    Times walk, look_up;
    for (int round = 0; round < rounds; ++round) {
      time_ours(cut, source.second, walk);
      unwind::RuleCache rules{source.second};
      look_up.add_round(once, [&](const Capture&) {
        for (const auto& frame : frames)
          rules.look_up(*frame.region->binary, frame.region->offset_of(frame.code()));
      });
    }
    fmt::print("  {:13} {:5.1f} ns a frame cached, {:5.1f} cold\n", source.first, walk.cached / frames.size(),
               (walk.cached + look_up.cached) / frames.size());
  }
}

}  // namespace
}  // namespace lockfilter

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: unwind_bench libdw|sources SAMPLES COMMAND...");
  const auto samples = lockfilter::sample({argv + 3, argv + argc}, std::stoul(argv[2]));
  if (std::string_view(argv[1]) == "libdw") {
    lockfilter::compare_with_libdw(samples);
  } else {
    lockfilter::time_each_source(samples);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
