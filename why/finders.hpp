// Each finder knows one kind of wait: how to find its object from the sleeper's stack, and who can end it.
#pragma once

#include <algorithm>
#include <memory>

#include "why/scene.hpp"

namespace lockfilter::why {

struct Sleeper {
  const lf_task_view& view;
  const waits::Activity& activity;
  std::span<const __u64> words;

  /// Whether a function on its stack has a name that starts so. The scheduler's and the locks' own are not
  /// there.
  bool is_in(std::string_view prefix) const {
    return std::ranges::any_of(activity.stack,
                               [&](const waits::Frame& frame) { return frame.function.starts_with(prefix); });
  }
  bool has_on_stack(Address address) const { return address >= view.stack_start && address < view.stack_end; }
};

/// What to look for on stacks, for the holders of something that names none.
struct Clues {
  Address held = 0;
  Address object = 0;         ///< That it is in, if that is known.
  Address latest_holder = 0;  ///< As the kernel has noted it. It may have let go since.
  std::optional<std::uint64_t> holders;
  /// For what a device holds more often than a task: only a task that is blocked in turn will do.
  bool needs_blocked_task = false;
};

struct Wait {
  waits::WaitsFor what;
  Cause cause = Cause::other;
  std::string cause_object;
  bool reads = false;  ///< Of a lock.
  /// The tasks that the kernel's own structs name. If there are several, any of them holds it up.
  std::vector<Address> holders;
  std::optional<Clues> clues;
};

class Finder {
 public:
  explicit Finder(Scene& scene) : scene_(scene), structs_(scene.structs) {}
  virtual ~Finder() = default;

  /// Nothing if it is not this kind of wait.
  virtual std::optional<Wait> find(const Sleeper& sleeper) = 0;

 protected:
  Scene& scene_;
  const StructReader& structs_;
};

// Each is defined in the file of its name.
std::unique_ptr<Finder> fuse_finder(Scene& scene);
std::unique_ptr<Finder> journal_finder(Scene& scene);
std::unique_ptr<Finder> locks_finder(Scene& scene);
std::unique_ptr<Finder> lookup_finder(Scene& scene);
std::unique_ptr<Finder> rcu_finder(Scene& scene);
std::unique_ptr<Finder> storage_finder(Scene& scene);
std::unique_ptr<Finder> unreported_finder(Scene& scene);
std::unique_ptr<Finder> vfork_finder(Scene& scene);
std::unique_ptr<Finder> work_finder(Scene& scene);

}  // namespace lockfilter::why
