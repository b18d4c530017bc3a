// Instructions that a filter adds to a lock and unlock pair, and to a whole workload.
// It runs in a guest whose clock counts instructions, with the test module loaded: see hooks.sh.
#include <baseline.skel.h>
#include <bpf/bpf.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "filter/attach/bpf_support.hpp"
#include "lockfilter/lockfilter.hpp"
#include "tests/bench/instructions.hpp"

namespace lockfilter {
namespace {

/// Copies, reads and removes a tree in tmpfs: dentry spinlocks, inode rwsems and little else.
double instructions_for_workload() {
  const auto used = [] {
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e9 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e3;
  };
  const double before = used();
  if (std::system("cp -r /tmp/tree /tmp/copy && tar -cf /tmp/tar -C /tmp copy && rm -r /tmp/copy /tmp/tar") !=
      0) {
    throw Error(ErrorKind::failure, "the workload failed");
  }
  return used() - before;
}

class Baseline {
 public:
  Baseline(const std::string& acquire, const std::string& release, std::optional<std::uint64_t> lock) {
    std::vector<bpf_program*> programs;
    for (const std::string& function : {release, acquire}) {
      programs.push_back(bpf_object__find_program_by_name(skeleton_->obj, ("on_" + function).c_str()));
      bpf_program__set_autoload(programs.back(), true);
    }
    skeleton_->rodata->any_of_kind = !lock;
    load_skeleton(skeleton_, "the baseline");
    const char yes = 1;
    if (lock) bpf_map_update_elem(bpf_map__fd(skeleton_->maps.wanted), &*lock, &yes, BPF_ANY);
    for (const bpf_program* program : programs) {
      if (!links_.emplace_back(bpf_program__attach(program))) throw errno_error("cannot attach the baseline");
    }
  }

 private:
  SkeletonPtr<baseline_bpf> skeleton_ = open_skeleton<baseline_bpf>("the baseline");
  std::vector<LinkPtr> links_;
};

/// The kernel memory of all the BPF maps that this process has open.
double mebibytes_of_maps() {
  std::map<double, double> bytes_by_id;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    const std::string facts = try_read_file(entry.path()).value_or("");
    const auto value = [&facts](const std::string& key) {
      return std::stod(facts.substr(facts.find(key) + key.size()));
    };
    if (facts.find("map_type:") != std::string::npos) bytes_by_id[value("map_id:")] = value("memlock:");
  }
  double total = 0;
  for (const auto& map : bytes_by_id) total += map.second;
  return total / (1 << 20);
}

struct Case {
  std::string filter, pair, other_pair, acquire, release;
};

void measure(const Case& test, const Kernel& kernel) {
  const Program program = compile(test.filter, kernel);
  const auto measure_all = [&] {
    return std::array{instructions_for(test.pair), instructions_for(test.other_pair),
                      instructions_for_workload()};
  };
  const auto bare = measure_all();
  const auto theirs = (Baseline(test.acquire, test.release, program.locks().at(0).address), measure_all());
  const auto ours = (Filter(program), measure_all());
  fmt::print("{:<24} {:>6.0f} {:>6.0f} {:>6.2f} {:>10.0f} {:>6.0f} {:>+12.1f}%\n", test.filter,
             theirs[0] - bare[0], ours[0] - bare[0], (ours[0] - bare[0]) / (theirs[0] - bare[0]),
             theirs[1] - bare[1], ours[1] - bare[1], 100 * (ours[2] / bare[2] - 1));
  std::fflush(stdout);
}

}  // namespace
}  // namespace lockfilter

int main() try {
  const std::string mutex_a = "mutex_a.take mutex_a.drop", mutex_b = "mutex_b.take mutex_b.drop";
  const std::vector<lockfilter::Case> cases{
      {"lock_held(mutex_a)", mutex_a, mutex_b, "mutex_lock", "mutex_unlock"},
      {"lock_held(rwsem_a):W", "rwsem_a.write rwsem_a.end_write", "rwsem_b.write rwsem_b.end_write",
       "down_write", "up_write"},
      {"lock_held(mutex)", mutex_a, mutex_b, "mutex_lock", "mutex_unlock"},
      {"lock_held(rwsem_a):R", "rwsem_a.read rwsem_a.end_read", "rwsem_b.read rwsem_b.end_read", "down_read",
       "up_read"},
      {"lock_held(spin_a)", "spin_a.take spin_a.drop", "spin_b.take spin_b.drop", "_raw_spin_lock",
       "_raw_spin_unlock"},
      {"lock_blocking(mutex)", mutex_a, mutex_b, "mutex_lock", "mutex_unlock"},
  };
  fmt::print("{:<24} {:^20} {:>17} {:>13}\n{:<24} {:>6} {:>6} {:>6} {:>10} {:>6} {:>13}\n", "", "that lock",
             "another lock", "workload", "filter", "base", "ours", "ratio", "base", "ours", "ours");
  const auto kernel = lockfilter::Kernel::running();
  lockfilter::instructions_for_workload();
  for (const auto& test : cases) lockfilter::measure(test, kernel);
  const lockfilter::Filter filter(lockfilter::compile("lock_held(rwsem) || lock_blocking(any)", kernel));
  fmt::print("maps of a filter with hooks, at the largest pid_max: {:.1f} MiB\n",
             lockfilter::mebibytes_of_maps());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
