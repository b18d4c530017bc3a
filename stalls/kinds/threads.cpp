#include "stalls/kinds/threads.hpp"

#include "bpf/abi/gil.h"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

Tasks other_threads(const TaskTable& table, const lf_task_view& waiter,
                    const std::function<bool(const lf_task_view&)>& is_wanted) {
  Tasks threads;
  for (const lf_task_view& task : table.tasks) {
    if (task.mm == waiter.mm && task.task != waiter.task && is_wanted(task)) threads.push_back(&task);
  }
  return threads;
}

std::vector<Frame> user_frames_of(TaskTable& table, const lf_task_view& thread) {
  std::vector<Address> places;
  std::vector<std::string> functions =
      table.kernel.user_stack(table.kernel.unwind(table.kernel_reader.user_context(thread), &places));
  std::vector<Frame> frames;
  for (std::size_t i = 0; i < std::min(places.size(), functions.size()); ++i)
    frames.push_back({places[i], std::move(functions[i])});
  return frames;
}

/// With no symbol, only their distance tells.
bool are_in_one_function(const Frame& one, const Frame& other) {
  constexpr Address near = 256;
  return one.function.find("+0x") == std::string::npos ? one.function == other.function
                                                       : one.address + near - other.address < 2 * near;
}

}  // namespace

bool has_pthread(const TaskTable& table, const lf_task_view& thread, Address pthread) {
  return lf_is_pthread_of(pthread, table.structs.read(thread.task, "task_struct", "clear_child_tid")) != 0;
}

Tasks threads_among(const TaskTable& table, const lf_task_view& waiter, std::span<const Address> pthreads) {
  return other_threads(table, waiter, [&](const lf_task_view& task) {
    const Address cleared = table.structs.read(task.task, "task_struct", "clear_child_tid");
    return std::ranges::any_of(pthreads, [&](Address each) { return lf_is_pthread_of(each, cleared); });
  });
}

Address futex_awaited_by(const TaskTable& table, const lf_task_view& thread) {
  return thread.state == LF_SLEEPING && report::operation_of(thread.stack.activity, {}).name == "futex"
             ? argument_in(table.kernel_reader.user_context(thread), 0)
             : 0;
}

/// The initializer is called from the function in which the others wait. For a static that is one of the
/// program's. pthread_once() serves all, but keeps the address of its word on the stack.
Tasks initializer_suspects(TaskTable& table, const lf_task_view& waiter) {
  constexpr std::size_t max_stack_words = 8192;
  const std::vector<Frame> frames = user_frames_of(table, waiter);
  const auto guard = std::ranges::find(frames, "__cxa_guard_acquire", &Frame::function);
  const auto caller = guard != frames.end() ? guard + 1 : frames.begin();
  if (caller == frames.end()) return {};

  const Address futex = futex_awaited_by(table, waiter);
  const auto has_futex_on_stack = [&](const lf_task_view& task) {
    const Address top = stack_pointer_in(table.kernel_reader.user_context(task));
    return std::ranges::count(table.machine.user_memory().words(task.mm, top, max_stack_words), futex) > 0;
  };
  return other_threads(table, waiter, [&](const lf_task_view& task) {
    return futex_awaited_by(table, task) != futex && (guard != frames.end() || has_futex_on_stack(task)) &&
           std::ranges::any_of(user_frames_of(table, task),
                               [&](const Frame& frame) { return are_in_one_function(frame, *caller); });
  });
}

}  // namespace lockfilter::stalls::snapshot
