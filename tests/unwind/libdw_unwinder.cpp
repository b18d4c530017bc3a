#include "tests/unwind/libdw_unwinder.hpp"

#include <elfutils/libdwfl.h>

#include <cstring>
#include <set>

#include "base/errors.hpp"

namespace lockfilter::test {
namespace {

constexpr pid_t only_thread = 1;

const Capture& capture_of(void* argument) { return **static_cast<const Capture**>(argument); }

// Without debug files it uses .eh_frame alone, which is its fastest.
const Dwfl_Callbacks no_debug_files{.find_debuginfo = [](auto...) { return -1; }};

const Dwfl_Thread_Callbacks from_capture{
    .next_thread = [](auto...) { return 0; },
    .get_thread =
        [](Dwfl*, pid_t, void* argument, void** thread_argument) {
          *thread_argument = argument;
          return true;
        },
    .memory_read =
        [](Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
          const Capture& capture = capture_of(argument);
          const std::uint64_t offset = address - (capture.registers[unwind::reg::sp] - Capture::red_zone);
          if (offset > capture.memory.size() - sizeof *word) return false;
          std::memcpy(word, capture.memory.data() + offset, sizeof *word);
          return true;
        },
    .set_initial_registers =
        [](Dwfl_Thread* thread, void* argument) {
          return dwfl_thread_state_registers(thread, 0, unwind::reg::count,
                                             capture_of(argument).registers.data());
        }};

}  // namespace

LibdwUnwinder::LibdwUnwinder(const std::vector<LoadedCode>& code)
    : session_(dwfl_begin(&no_debug_files), dwfl_end) {
  const auto failure = [] { return Error(ErrorKind::failure, formatted("libdw: {}", dwfl_errmsg(-1))); };
  std::set<std::uint64_t> reported;
  for (const auto& [region, load_address] : code) {
    if (!region.binary || !reported.insert(load_address).second) continue;
    const std::string file = formatted("/proc/self/fd/{}", region.binary->file()->fd());
    if (!dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, load_address, false))
      throw failure();
  }
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (!dwfl_attach_state(session_.get(), nullptr, only_thread, &from_capture, &capture_)) throw failure();
}

const std::vector<std::uint64_t>& LibdwUnwinder::unwind(const Capture& capture) {
  capture_ = &capture;
  addresses_.clear();
  const auto collect = [](Dwfl_Frame* frame, void* argument) -> int {
    auto& addresses = *static_cast<std::vector<std::uint64_t>*>(argument);
    dwfl_frame_pc(frame, &addresses.emplace_back(), nullptr);
    return addresses.size() < unwind::Unwinder::max_frames ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  dwfl_getthread_frames(session_.get(), only_thread, collect, &addresses_);
  return addresses_;
}

std::vector<std::uint64_t> addresses_of(const unwind::Stack& stack) {
  std::vector<std::uint64_t> addresses;
  addresses.reserve(stack.frames.size());
  for (const unwind::Frame& frame : stack.frames) addresses.push_back(frame.pc);
  return addresses;
}

}  // namespace lockfilter::test
