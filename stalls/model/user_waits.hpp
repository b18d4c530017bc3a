// The waits that only a user stack tells: the locks of runtimes, and a few others. A new one is a row.
#pragma once

#include <span>

#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

struct UserWait {
  enum class Meaning {
    lock,
    lock_or_idle,  ///< Threads that wait for work sleep there too, at any depth.
    polled_lock,   ///< It sleeps on a timer between tries of a file lock.
    timer,
    stall,          ///< For a lock with no class.
    future,         ///< For a result. A main thread may await the program's end so.
    idle,           ///< For a client's request.
    other_threads,  ///< For every thread that runs to stop, which none of them tells it.
  };
  enum class Call { futex, poll, timer, any };

  std::string_view lock_class;
  Meaning meaning;
  Call call;
  /// Parts of the names of functions, one of which is near the top of the stack.
  std::vector<std::string_view> functions;
  /// If any, the same for one of the `reach` functions that follow that one.
  std::vector<std::string_view> callers;
  std::size_t reach = 1;
};

/// No function further from the top of a stack tells its wait.
inline constexpr std::size_t telling_user_frames = 7;

/// Null if it is none of those.
const UserWait* user_wait_of(const Activity& activity);

/// The class of a lock of glibc's own, by the innermost functions that are in glibc. Empty if it is none.
std::string_view glibc_class_of(std::span<const std::string> functions);

/// Those of the table and of glibc, which --lock accepts.
std::vector<std::string_view> user_lock_classes();

/// A runtime's lock is known only by its class and its process.
NamedLock runtime_lock(std::string_view lock_class, const TaskId& waiter);

/// The program's own lambda that a function of the C++ library was made for, or nothing.
std::string_view lambda_in(std::string_view function);

/// Whether the name of a function, without its parameters, has any of these in it.
bool has_any_of(std::string_view function, std::span<const std::string_view> parts);

}  // namespace lockfilter::stalls
