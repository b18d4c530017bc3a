// Attaches what any tool that works like blame must, until it is killed.
//   floor bystander   the tracepoints, with empty programs
//   floor target      those programs read the clock, and each CPU's timer runs at blame's rate
#include <floor.skel.h>
#include <unistd.h>

#include <iostream>

#include "filter/attach/bpf_support.hpp"
#include "filter/attach/live_machine.hpp"
#include "kallsyms/features.hpp"
#include "kernel/timers.hpp"

int main(int argc, char** argv) try {
  using namespace lockfilter;
  constexpr std::uint64_t period_ns = 1'000'000'000 / 499;
  if (argc != 2) return 2;
  auto skeleton = open_skeleton<floor_bpf>("the floor");
  const bool is_target = std::string_view(argv[1]) == "target";
  skeleton->rodata->reads_clock = is_target ? 1 : 0;
  bpf_program__set_autoload(skeleton->progs.on_contended_release, has(LiveMachine::open("")->kernel().types(),
                                                                      kallsyms::Feature::contended_release));
  load_skeleton(skeleton, "the floor");
  if (const int error = floor_bpf::attach(skeleton.get())) throw load_error(-error, "the floor");
  std::optional<kernel::Timers> timers;
  if (is_target) timers.emplace(bpf_program__fd(skeleton->progs.on_tick), period_ns, period_ns);
  std::cerr << "watching\n";
  return ::pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
