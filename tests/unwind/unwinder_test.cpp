#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <random>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unwind/libdw_unwinder.hpp"

namespace lockfilter::unwind {
namespace {

using test::addresses_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string built_fixtures = LOCKFILTER_BINARY_DIR "/tests/unwind/";
const std::string committed_fixtures = LOCKFILTER_SOURCE_DIR "/tests/unwind/fixtures/";

/// A fixture's state at each instruction from its breakpoint to its exit.
struct Trace {
  explicit Trace(const std::string& program) {
    test::Tracee tracee{{program}};
    tracee.run_to_breakpoint();
    Binaries binaries;
    code = tracee.code(binaries);
    space = test::address_space_of(code);
    while (tracee.step()) captures.push_back(tracee.capture());
  }

  std::vector<test::LoadedCode> code;
  AddressSpace space;
  std::vector<test::Capture> captures;
};

/// What the frames of a trace were like.
struct Tally {
  std::map<RuleSource, std::size_t> sources;
  std::size_t signal = 0, vdso = 0, far_by_sframe = 0, compared = 0;

  void add(const Stack& stack, std::uint64_t program) {
    for (const Frame& frame : stack.frames) {
      ++sources[frame.source];
      signal += frame.interrupted && &frame != stack.frames.data();
      vdso += frame.region->binary->path() == "[vdso]";
      far_by_sframe += frame.source == RuleSource::sframe && frame.pc - program > 300 << 20;
    }
  }
};

Tally expect_same_as_libdw(const Trace& trace, Unwinder& unwinder) {
  test::LibdwUnwinder libdw{trace.code};
  const std::vector<std::uint64_t> of_main = libdw.unwind(trace.captures.front());
  const std::uint64_t start = of_main.back();
  Tally tally;
  for (const test::Capture& capture : trace.captures) {
    const Stack stack = unwinder.unwind(trace.space, capture.snapshot());
    const std::string where = stack.frames[0].region->binary->path() + "+" +
                              hex(stack.frames[0].region->offset_of(stack.frames[0].pc));
    EXPECT_EQ(stack.ending, Ending::complete) << where;
    EXPECT_EQ(stack.frames.back().pc, start) << where;
    tally.add(stack, trace.code.front().load_address);
    // libdw loses its way in lld's PLT, and under the dynamic linker until a callee has saved rbx.
    if (const auto& theirs = libdw.unwind(capture);
        theirs.back() == start && stack.frames[0].source != RuleSource::convention) {
      EXPECT_EQ(addresses_of(stack), theirs) << where;
      ++tally.compared;
    }
    if (testing::Test::HasFailure()) break;
  }
  EXPECT_GT(tally.compared, trace.captures.size() * 97 / 100);
  EXPECT_GT(tally.signal, 0);
  EXPECT_GT(tally.vdso, 0);
  EXPECT_EQ(tally.sources[RuleSource::frame_pointer], 0);
  return tally;
}

class EveryInstruction : public testing::TestWithParam<std::string> {};

TEST_P(EveryInstruction, UnwindsAsLibdwDoes) {
  const Trace trace{(GetParam().starts_with("v1") ? built_fixtures : committed_fixtures) + GetParam()};
  ASSERT_GT(trace.captures.size(), 1000);

  Unwinder with_sframe;
  Tally tally = expect_same_as_libdw(trace, with_sframe);
  EXPECT_GT(tally.sources[RuleSource::sframe], trace.captures.size());
  EXPECT_GT(tally.far_by_sframe, 0);
  EXPECT_LT(tally.far_by_sframe, tally.sources[RuleSource::sframe] / 10);
  EXPECT_THAT(with_sframe.warnings(), IsEmpty());

  Unwinder without_sframe{{.sframe = false}};
  EXPECT_EQ(expect_same_as_libdw(trace, without_sframe).sources[RuleSource::sframe], 0);
}

INSTANTIATE_TEST_SUITE_P(SFrame, EveryInstruction,
                         testing::Values("v1-bfd", "v1-gold", "v1-lld", "v2", "v2-gold", "v2-relative", "v3",
                                         "v3-lld"));

TEST(Unwinder, FallsBackFromAMalformedSectionWithAWarning) {
  std::string program = read_file(committed_fixtures + "v2");
  program.at(program.find("\xe2\xde\x02\x01") + 2) = 9;
  const test::Scratch scratch;
  const std::string path = scratch.write("program", program);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);

  Unwinder unwinder;
  EXPECT_EQ(expect_same_as_libdw(Trace{path}, unwinder).sources[RuleSource::sframe], 0);
  EXPECT_THAT(unwinder.warnings(),
              ElementsAre(HasSubstr("SFrame section of " + path + ": its version is 9")));
}

const Trace& with_frame_pointers() {
  static const Trace trace{built_fixtures + "frame-pointers"};
  return trace;
}

TEST(Unwinder, AShortCopyGivesTheStartOfTheStackAndSaysSo) {
  const Trace& trace = with_frame_pointers();
  Unwinder unwinder;
  std::size_t cut = 0;
  for (const test::Capture& capture : trace.captures) {
    auto whole = addresses_of(unwinder.unwind(trace.space, capture.snapshot()));
    for (const std::size_t limit : {0, 7, 200, 4096}) {
      const Stack part = unwinder.unwind(trace.space, capture.snapshot(limit));
      ASSERT_LE(part.frames.size(), whole.size());
      ASSERT_EQ(part.ending, part.frames.size() == whole.size() ? Ending::complete : Ending::too_deep);
      ASSERT_EQ(addresses_of(part), std::vector(whole.begin(), whole.begin() + part.frames.size()));
      cut += part.ending == Ending::too_deep;
    }
  }
  EXPECT_GT(cut, trace.captures.size());
}

/// What the kernel would give.
std::vector<std::uint64_t> frame_pointer_chain(const test::Capture& capture) {
  const Snapshot snapshot = capture.snapshot();
  std::vector chain{snapshot.registers[reg::pc]};
  std::array<std::uint64_t, 2> link{snapshot.registers[reg::fp]};
  while (link[0] - snapshot.registers[reg::sp] <= snapshot.stack.size() - sizeof link && chain.size() < 127) {
    std::memcpy(link.data(), &snapshot.stack[link[0] - snapshot.registers[reg::sp]], sizeof link);
    chain.push_back(link[1]);
  }
  return chain;
}

TEST(Unwinder, FramePointersExtendAShortCopyButNeverWrongly) {
  const Trace& trace = with_frame_pointers();
  Unwinder unwinder;
  std::size_t extended = 0;
  for (const test::Capture& capture : trace.captures) {
    const auto whole = addresses_of(unwinder.unwind(trace.space, capture.snapshot()));
    const auto chain = frame_pointer_chain(capture);
    for (const std::size_t limit : {0, 64, 512}) {
      Snapshot snapshot = capture.snapshot(limit);
      const std::size_t without = unwinder.unwind(trace.space, snapshot).frames.size();
      snapshot.frame_pointer_chain = chain;
      const auto with = addresses_of(unwinder.unwind(trace.space, snapshot));
      ASSERT_LE(with.size(), whole.size());
      ASSERT_EQ(with, std::vector(whole.begin(), whole.begin() + with.size()));
      extended += with.size() > without;
    }
  }
  EXPECT_GT(extended, 200);
}

TEST(Unwinder, GeneratedCodeIsUnwoundByFramePointer) {
  AddressSpace space;
  space.map({0x1000, 0x2000});
  std::array<std::uint64_t, 6> words{0, 0x7018, 0x1200, 0, 0x1300, 0};
  Snapshot snapshot{.stack = {reinterpret_cast<const char*>(words.data()), sizeof words}};
  snapshot.registers[reg::pc] = 0x1100;
  snapshot.registers[reg::sp] = 0x7000;
  snapshot.registers[reg::fp] = 0x7008;

  Unwinder unwinder;
  EXPECT_THAT(addresses_of(unwinder.unwind(space, snapshot)), ElementsAre(0x1100, 0x1200, 0x1300));
  EXPECT_EQ(unwinder.unwind(space, snapshot).ending, Ending::complete);

  words[3] = 0x7008;  // A loop.
  EXPECT_THAT(addresses_of(unwinder.unwind(space, snapshot)), ElementsAre(0x1100, 0x1200, 0x1300));
  EXPECT_EQ(unwinder.unwind(space, snapshot).ending, Ending::no_caller);

  words[4] = 0x5000;  // Not code.
  EXPECT_THAT(addresses_of(unwinder.unwind(space, snapshot)), ElementsAre(0x1100, 0x1200));
  EXPECT_EQ(unwinder.unwind(space, snapshot).ending, Ending::no_caller);
}

TEST(Unwinder, AScrambledStackGivesOnlyAddressesOfCode) {
  const Trace& trace = with_frame_pointers();
  std::mt19937_64 random{7};
  Unwinder unwinder;
  std::size_t incomplete = 0;
  for (test::Capture capture : trace.captures) {
    auto* words = reinterpret_cast<std::uint64_t*>(capture.memory.data() + test::Capture::red_zone);
    for (int i = 0; i < 20; ++i) std::swap(words[random() % 64], words[random() % 64]);
    const Stack stack = unwinder.unwind(trace.space, capture.snapshot());
    for (const Frame& frame : stack.frames.subspan(1))
      ASSERT_TRUE(trace.space.find(frame.pc - 1) || trace.space.find(frame.pc));
    incomplete += stack.ending != Ending::complete;
  }
  EXPECT_GT(incomplete, trace.captures.size() / 10);
}

TEST(AddressSpace, AgreesWithATableOfPages) {
  std::mt19937 random{7};
  AddressSpace space;
  std::array<std::optional<std::uint64_t>, 64> offsets;
  for (int round = 0; round < 500; ++round) {
    const std::uint64_t start = random() % 56, end = start + random() % 8, offset = random();
    space.map({start, end, offset});
    for (std::uint64_t page = start; page < end; ++page) offsets[page] = offset + page - start;
    for (std::uint64_t page = 0; page < offsets.size(); ++page) {
      const auto* region = space.find(page);
      ASSERT_EQ(region ? std::optional{region->offset_of(page)} : std::nullopt, offsets[page]);
    }
  }
}

}  // namespace
}  // namespace lockfilter::unwind
