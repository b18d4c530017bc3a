// BPF run time for each sample: lockfilter's program beside the one that perf's --filter loads.
// usage: filter_bench PERF
#include <bpf/bpf.h>
#include <fmt/format.h>
#include <stopwatch.skel.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "base/file.hpp"
#include "base/process.hpp"
#include "filter/attach/bpf_support.hpp"
#include "tests/support/perf.hpp"
#include "tests/support/sampler.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

/// The perf_event program that a process of ours has loaded last.
Fd program_of(int pid) {
  const Fd pidfd = open_process(pid);
  Fd newest;
  __u32 newest_id = 0;
  for (const auto& entry : std::filesystem::directory_iterator(proc_folder(pidfd) + "/fd")) {
    if (std::filesystem::read_symlink(entry) != "anon_inode:bpf-prog") continue;
    Fd program{
        static_cast<int>(::syscall(SYS_pidfd_getfd, pidfd.get(), std::stoi(entry.path().filename()), 0))};
    bpf_prog_info info{};
    __u32 size = sizeof info;
    bpf_obj_get_info_by_fd(program.get(), &info, &size);
    if (info.type != BPF_PROG_TYPE_PERF_EVENT || info.id < newest_id) continue;
    newest_id = info.id;
    newest = std::move(program);
  }
  if (!newest) throw Error(ErrorKind::failure, formatted("process {} loaded no filter", pid));
  return newest;
}

class Stopwatch {
 public:
  Stopwatch() {
    load_skeleton(skeleton_, "the stopwatch");
    link_.reset(bpf_link_create(bpf_program__fd(skeleton_->progs.time_subject), faults_.fd(), BPF_PERF_EVENT,
                                nullptr));
  }

  int empty_program() const { return bpf_program__fd(skeleton_->progs.empty); }

  /// Nanoseconds for each run, over some page faults.
  double time(int program) {
    const __u32 slot = 0;
    if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.subject), &slot, &program, BPF_ANY) != 0) {
      throw errno_error("cannot time the program");
    }
    auto& totals = *skeleton_->bss;
    totals = {};
    constexpr std::size_t pages = 400;
    auto* memory =
        static_cast<char*>(::mmap(nullptr, pages << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    faults_.during([memory] {
      for (std::size_t page = 0; page < pages; ++page) memory[page << 12] = 1;
    });
    ::munmap(memory, pages << 12);
    // Had it dropped any, it would have skipped predicates.
    if (totals.kept != totals.runs) throw Error(ErrorKind::failure, "the filter dropped samples");
    return static_cast<double>(totals.nanoseconds) / totals.runs;
  }

 private:
  static perf_event_attr all_fields() {
    perf_event_attr attr = software_event(PERF_COUNT_SW_PAGE_FAULTS, 1);
    attr.sample_type =
        PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_DATA_SRC;
    return attr;
  }

  SkeletonPtr<stopwatch_bpf> skeleton_ = open_skeleton<stopwatch_bpf>("the stopwatch");
  Sampler faults_{all_fields()};
  Fd link_;
};

void compare(const std::string& perf, const std::string& filter) {
  const Scratch scratch;
  const auto record = [&](const std::string& name, const Words& more) {
    Words command = perf_record(scratch.path(name), {"-e", "page-faults", "-d", "--sample-cpu", "-P"});
    command.front() = perf;
    command.insert(command.end(), more.begin(), more.end());
    command.insert(command.end(), {"--", "tail", formatted("--pid={}", ::getpid()), "-f", "/dev/null"});
    return command;
  };
  const Process theirs(record("theirs", {"--filter", filter}));
  const Process ours(through_lockfilter(filter, record("ours", {})));
  if (!await_recording(scratch.path("theirs")) || !await_recording(scratch.path("ours"))) {
    throw Error(ErrorKind::failure, theirs.err() + ours.err());
  }

  Stopwatch stopwatch;
  // Our command runs in a child of the process that we started.
  const Fd their_program = program_of(theirs.pid()), our_stub = program_of(children_of(ours.pid()).at(0));
  const std::array programs{stopwatch.empty_program(), their_program.get(), our_stub.get()};
  std::array<std::vector<double>, programs.size()> times;
  constexpr std::size_t rounds = 101;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < programs.size(); ++i) times[i].push_back(stopwatch.time(programs[i]));
  }
  for (auto& series : times) std::ranges::sort(series);
  const double perf_ns = times[1][rounds / 2] - times[0][rounds / 2];
  const double our_ns = times[2][rounds / 2] - times[0][rounds / 2];
  fmt::print("{:6.1f} {:12.1f} {:7.2f}  {}\n", perf_ns, our_ns, our_ns / perf_ns, filter);
  theirs.signal(SIGINT);
  ours.signal(SIGINT);
}

}  // namespace
}  // namespace lockfilter::test

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: filter_bench PERF");
  fmt::print("ns for each sample, net of an empty program\n  perf   lockfilter   ratio  filter\n");
  for (const char* filter :
       {"period > 0", "pid > 0", "mem_op == na",
        "period > 0, ip > 0, addr > 0, cpu < 9999, pid > 0, tid > 0, time > 0, mem_op == na"}) {
    lockfilter::test::compare(argv[1], filter);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
