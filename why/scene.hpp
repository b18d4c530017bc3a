#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "session/object_names.hpp"
#include "waits/chains.hpp"
#include "why/viewer.hpp"

namespace lockfilter::why {

using kallsyms::StructReader;
using waits::Cause;

/// A part of a kernel stack. Empty if it cannot be read.
std::vector<__u64> words_between(const kallsyms::Memory& memory, Address start, Address end);

/// The machine's tasks as one pass has found them, and the means to read and name what they wait for.
class Scene {
 public:
  Scene(const LiveMachine& live, const Viewer& loaded, waits::KernelFacts& facts,
        session::ObjectNames& object_names);

  /// It also finds a task that the pass has not visited. Null unless there is a task at that address.
  const lf_task_view* task_at(Address task);
  /// The words of its kernel stack, innermost first.
  std::vector<__u64> words_of(const lf_task_view& task) const;
  const waits::Activity& activity_of(const lf_task_view& task);
  /// Every thread of the processes that have such a file open.
  std::vector<const lf_task_view*> tasks_with(const std::function<bool(Address file)>& is_wanted) const;
  /// For the structs of a part of the kernel that may be built in. Nothing if it is not there at all.
  std::optional<StructReader> structs_of(const std::string& module, std::string_view some_struct) const;
  /// Empty unless a function starts there.
  std::string_view function_starting_at(Address address) const;

  const LiveMachine& machine;
  const Viewer& viewer;
  waits::KernelFacts& kernel;
  session::ObjectNames& names;
  const StructReader structs;
  const std::vector<lf_task_view> tasks;
  /// Called as each stack is read, for work that cannot wait until the look is done.
  std::function<void()> meanwhile = [] {};

 private:
  std::deque<lf_task_view> unvisited_;
  std::unordered_map<Address, const lf_task_view*> by_address_;
  waits::Stacks stacks_;
  std::map<std::pair<waits::Stack, unsigned>, waits::Activity> activities_;
};

}  // namespace lockfilter::why
