#include <gmock/gmock.h>

#include <memory>

#include "lockfilter/lockfilter.h"
#include "tests/support/errors.hpp"
#include "tests/support/sampler.hpp"

namespace lockfilter::test {
namespace {

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

/// Calls `attempt` with a place for an error, and gives that as refusal_of() would.
template <class Attempt>
std::string error_of(const Attempt& attempt) {
  lockfilter_error* error = nullptr;
  const auto result = attempt(&error);
  const Owned<lockfilter_error> owner(error, lockfilter_error_free);
  if constexpr (std::is_pointer_v<decltype(result)>) {
    EXPECT_EQ(result, nullptr);
  } else {
    EXPECT_EQ(result, lockfilter_error_status(error));
  }
  return formatted("exit {}: {}; {}", int{lockfilter_error_status(error)}, lockfilter_error_message(error),
                   lockfilter_error_hint(error));
}

Owned<lockfilter_filter> loaded(const char* text) {
  const Owned<lockfilter_program> program(lockfilter_compile(text, nullptr, nullptr),
                                          lockfilter_program_free);
  return {lockfilter_load(program.get(), nullptr), lockfilter_filter_free};
}

/// Faults in 13 fresh pages, from 0x20000000 on.
void fault_pages() {
  const std::size_t page = ::getpagesize();
  auto* memory = static_cast<char*>(::mmap(reinterpret_cast<void*>(0x20000000), 13 * page, PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  for (std::size_t i = 0; i < 13; ++i) memory[i * page] = 1;
  ::munmap(memory, 13 * page);
}

TEST(CApi, FiltersEventsUntilTheAttachmentIsFreed) {
  auto filter =
      loaded(("addr >= 0x20000000 && addr < " + std::to_string(0x20000000 + 3 * ::getpagesize())).c_str());
  perf_event_attr faults = software_event(PERF_COUNT_SW_PAGE_FAULTS, 1);
  faults.sample_type = PERF_SAMPLE_ADDR;
  Sampler first(faults), second(faults);
  Owned<lockfilter_attachment> attachment(lockfilter_attach(filter.get(), first.fd(), nullptr, nullptr),
                                          lockfilter_attachment_free);
  EXPECT_EQ(lockfilter_attachment_add(attachment.get(), second.fd(), nullptr), LOCKFILTER_OK);
  EXPECT_EQ(first.during(fault_pages).size(), 3);
  lockfilter_counters counters{.size = sizeof counters};
  EXPECT_EQ(lockfilter_filter_counters(filter.get(), &counters, nullptr), LOCKFILTER_OK);
  EXPECT_EQ(counters.kept, 3);
  EXPECT_GE(counters.seen, 13);

  filter.reset();
  EXPECT_EQ(second.during(fault_pages).size(), 3);
  attachment.reset();
  EXPECT_GE(first.during(fault_pages).size(), 13);
}

TEST(CApi, AnErrorHasItsStatusCauseHintAndSpan) {
  lockfilter_error* error = nullptr;
  EXPECT_EQ(lockfilter_compile("cpu == 0 && perod > 1", nullptr, &error), nullptr);
  const Owned<lockfilter_error> owner(error, lockfilter_error_free);
  EXPECT_EQ(lockfilter_error_status(error), LOCKFILTER_USAGE);
  EXPECT_THAT(lockfilter_error_message(error), Says("perod"));
  EXPECT_THAT(lockfilter_error_hint(error), Says("period"));
  std::size_t begin = 0, end = 0;
  EXPECT_EQ(lockfilter_error_span(error, &begin, &end), 1);
  EXPECT_EQ(std::pair(begin, end), std::pair(12UL, 17UL));
}

TEST(CApi, BadArgumentsAreErrors) {
  const auto filter = loaded("cpu >= 0");
  const lockfilter_compile_options absent{sizeof absent, "/no/such/map"}, unsized{};
  const lockfilter_attach_options unknown{sizeof unknown, 1 << 20};
  EXPECT_THAT(error_of([](auto error) { return lockfilter_compile(nullptr, nullptr, error); }),
              Says("exit 2", "'filter' is NULL"));
  EXPECT_THAT(error_of([&](auto error) { return lockfilter_compile("cpu > 0", &absent, error); }),
              Says("/no/such/map"));
  EXPECT_THAT(error_of([&](auto error) { return lockfilter_compile("cpu > 0", &unsized, error); }),
              Says("exit 2", "sizeof"));
  EXPECT_THAT(error_of([](auto error) { return lockfilter_load(nullptr, error); }),
              Says("'program' is NULL"));
  EXPECT_THAT(error_of([&](auto error) { return lockfilter_attach(filter.get(), -1, nullptr, error); }),
              Says("not a perf event"));
  EXPECT_THAT(error_of([&](auto error) { return lockfilter_attach(filter.get(), -1, &unknown, error); }),
              Says("exit 4", "does not know"));
  EXPECT_THAT(error_of([](auto error) { return lockfilter_attachment_add(nullptr, 0, error); }),
              Says("'attachment' is NULL"));
  EXPECT_THAT(error_of([&](auto error) { return lockfilter_filter_counters(filter.get(), nullptr, error); }),
              Says("'counters' is NULL"));
}

TEST(CApi, StructsMayBeOfAnEarlierOrALaterRelease) {
  struct {
    lockfilter_compile_options known;
    std::uint64_t later;
  } options{{sizeof options}, 1};
  const auto compile = [&](auto error) { return lockfilter_compile("cpu > 0", &options.known, error); };
  EXPECT_THAT(error_of(compile), Says("exit 4", "does not know"));
  options.later = 0;
  EXPECT_TRUE(Owned<lockfilter_program>(compile(nullptr), lockfilter_program_free));
  options.known = {sizeof(std::size_t), "/not/read"};
  EXPECT_TRUE(Owned<lockfilter_program>(compile(nullptr), lockfilter_program_free));

  const auto filter = loaded("cpu >= 0");
  struct {
    lockfilter_counters known;
    std::uint64_t later;
  } counters{{offsetof(lockfilter_counters, kept), 7, 7}, 7};
  lockfilter_filter_counters(filter.get(), &counters.known, nullptr);
  EXPECT_EQ(std::pair(counters.known.seen, counters.known.kept), std::pair(0UL, 7UL));
  counters.known.size = sizeof counters;
  lockfilter_filter_counters(filter.get(), &counters.known, nullptr);
  EXPECT_EQ(std::pair(counters.known.size, counters.later), std::pair(sizeof counters, 0UL));
}

TEST(CApi, WarningsAreListedUpToANull) {
  const Owned<lockfilter_program> program(
      lockfilter_compile("lock_held(mmap_lock):W && !lock_held(mmap_lock):W", nullptr, nullptr),
      lockfilter_program_free);
  EXPECT_THAT(lockfilter_program_warning(program.get(), 0), Says("never true"));
  EXPECT_EQ(lockfilter_program_warning(program.get(), 1), nullptr);

  const auto filter = loaded("context == hardirq || cpu == 0");
  EXPECT_EQ(lockfilter_filter_warning(filter.get(), 0), nullptr);
  const Fd clock = open_event(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000));
  lockfilter_attachment_free(lockfilter_attach(filter.get(), clock.get(), nullptr, nullptr));
  EXPECT_THAT(lockfilter_filter_warning(filter.get(), 0), Says("cannot see"));
  EXPECT_EQ(lockfilter_filter_warning(filter.get(), 1), nullptr);
  EXPECT_STREQ(lockfilter_version(), LOCKFILTER_VERSION);
}

}  // namespace
}  // namespace lockfilter::test
