#include "stalls/model/user_waits.hpp"

#include <algorithm>

namespace lockfilter::stalls {
namespace {

using enum UserWait::Meaning;
using Call = UserWait::Call;

// clang-format off
/// The innermost function that any row has decides. Debian's builds have a symbol for one of each row's.
const std::vector<UserWait> user_waits{
  // CPython has no other condition variable than the GIL's, whose own functions are static.
  {"python::gil",      lock,          Call::futex, {"pthread_cond_"}, {"take_gil", "drop_gil", "PyEval_", "python3."}},
  // Only "with" calls a lock as a bound method. Its queues and conditions call acquire().
  {"python::lock",     lock,          Call::futex, {"PyThread_acquire_lock", "_PyMutex_LockTimed", "_PyParkingLot_Park"}, {"_PyObject_MakeTpCall"}, 4},
  {"python::lock",     lock_or_idle,  Call::futex, {"PyThread_acquire_lock", "_PyMutex_LockTimed", "_PyParkingLot_Park"}},
  {"java::monitor",    lock,          Call::futex, {"ObjectMonitor::Enter", "ObjectMonitor::enter", "ObjectMonitor::Reenter", "ObjectMonitor::reenter"}},
  {"java::lock",       lock_or_idle,  Call::futex, {"Unsafe_Park"}},
  {"",                 lock_or_idle,  Call::futex, {"ObjectMonitor::wait"}},
  {"",                 timer,         Call::futex, {"JavaThread::sleep", "JVM_Sleep"}},
  {"java::safepoint",  lock,          Call::futex, {"SafepointSynchronize::block", "WaitBarrier::wait", "VMThread::wait_until_executed"}},
  {"",                 other_threads, Call::any,   {"SafepointSynchronize::begin", "SafepointSynchronize::synchronize_threads"}},
  {"postgres::lwlock", lock,          Call::futex, {"PGSemaphoreLock", "LWLockAcquire", "LWLockWaitForVar"}},
  {"postgres::lock",   lock,          Call::poll,  {"ProcSleep"}},
  {"",                 idle,          Call::poll,  {"secure_read"}},
  {"",                 polled_lock,   Call::timer, {"sqlite3VdbeExec", "sqlite3BtreeBeginTrans", "sqlite3_step", "sqliteDefaultBusyCallback", "libsqlite3."}},
  {"",                 future,        Call::futex, {"_M_futex_wait_until", "_Async_state"}},
  {"",                 stall,         Call::futex, {"parking_lot::raw_mutex", "parking_lot::raw_rwlock"}},
};

const std::vector<std::pair<std::string_view, std::vector<std::string_view>>> glibc_locks{
  {"glibc::malloc", {"malloc", "calloc", "realloc", "memalign", "valloc", "free", "arena_get", "mallinfo", "mallopt"}},
  {"glibc::loader", {"_dl_", "dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dladdr", "dl_iterate_phdr", "ld-linux"}},
  {"glibc::stdio",  {"_IO_", "printf", "scanf", "put", "getc", "gets", "getdelim", "fwrite", "fread", "fflush", "fclose", "fseek", "flockfile",
                     "ftell", "fgetpos", "fsetpos", "rewind", "feof", "ferror", "clearerr", "setvbuf"}},
};
// clang-format on

bool is_made_by(Call call, std::string_view syscall) {
  switch (call) {
    case Call::futex: return syscall == "futex";
    case Call::poll: return syscall.find("poll") != std::string_view::npos;
    case Call::timer: return syscall.ends_with("nanosleep");
    case Call::any: break;
  }
  return true;
}

std::string_view without_parameters(std::string_view function) {
  std::size_t end = function.find('(');
  while (end != std::string_view::npos && function.substr(end).starts_with("(anonymous namespace)"))
    end = function.find('(', end + 1);
  return function.substr(0, end);
}

}  // namespace

bool has_any_of(std::string_view function, std::span<const std::string_view> parts) {
  const std::string_view name = without_parameters(function);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

std::string_view lambda_in(std::string_view function) {
  const std::size_t lambda = function.find("{lambda");
  if (lambda == std::string_view::npos) return {};
  // It is an argument of a template, and the function that it is in has brackets of its own.
  std::size_t begin = lambda;
  for (int depth = 0; begin > 0; --begin) {
    const char before = function[begin - 1];
    if (depth == 0 && (before == '<' || before == '(' || before == ' ')) break;
    depth += (before == ')' || before == '>') - (before == '(' || before == '<');
  }
  const std::string_view name = function.substr(begin, function.find('}', lambda) + 1 - begin);
  return name.starts_with("std::") ? "" : name;
}

const UserWait* user_wait_of(const Activity& activity) {
  const std::vector<std::string>& stack = activity.user_stack;
  for (std::size_t depth = 0; depth < std::min(stack.size(), telling_user_frames); ++depth) {
    for (const UserWait& wait : user_waits) {
      if (!is_made_by(wait.call, activity.operation.name) || !has_any_of(stack[depth], wait.functions))
        continue;
      const auto callers =
          std::span(stack).subspan(depth + 1, std::min(wait.reach, stack.size() - depth - 1));
      if (wait.callers.empty() || std::ranges::any_of(callers, [&](const std::string& each) {
            return has_any_of(each, wait.callers);
          }))
        return &wait;
    }
  }
  return nullptr;
}

std::string_view glibc_class_of(std::span<const std::string> functions) {
  for (const std::string& function : functions) {
    for (const auto& [lock_class, parts] : glibc_locks) {
      if (has_any_of(function, parts)) return lock_class;
    }
  }
  return {};
}

std::vector<std::string_view> user_lock_classes() {
  std::vector<std::string_view> classes{kernel::once_class};
  for (const UserWait& wait : user_waits) {
    if (!wait.lock_class.empty() && classes.back() != wait.lock_class) classes.push_back(wait.lock_class);
  }
  for (const auto& [lock_class, parts] : glibc_locks) classes.push_back(lock_class);
  return classes;
}

NamedLock runtime_lock(std::string_view lock_class, const TaskId& waiter) {
  // PostgreSQL's are shared by all the processes of a server.
  const bool is_shared = lock_class.starts_with("postgres::");
  const std::uint64_t owner = is_shared ? waiter.cgroup : waiter.process_started + waiter.pid;
  return {{lf_futex_key(owner, std::hash<std::string_view>()(lock_class)), LockKind::runtime},
          "",
          std::make_shared<const kernel::LockObject>(kernel::LockObject{
              .lock_class = std::string(lock_class),
              .name = is_shared ? "" : formatted("{}[{}]", waiter.process_comm.data(), waiter.pid),
              .name_by_address = std::string(lock_class)})};
}

}  // namespace lockfilter::stalls
