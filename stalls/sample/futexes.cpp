#include "stalls/sample/futexes.hpp"

#include <cstring>

#include "arch/user_code.hpp"
#include "grammar/syntax.hpp"
#include "stalls/model/user_waits.hpp"

namespace lockfilter::stalls::sample {
namespace {

bool has_any_of(std::string_view function, std::initializer_list<std::string_view> parts) {
  // A frame with no symbol goes by its file, whose name says nothing of what it waits for.
  return function.find("+0x") == std::string_view::npos && stalls::has_any_of(function, parts);
}

std::span<const std::string> innermost(const std::vector<std::string>& functions, std::size_t most) {
  return std::span(functions).first(std::min(functions.size(), most));
}

/// Whether it waits for another thread to initialize something. Rust's Once may park to do so.
bool waits_for_once(const lf_futex_call& call, const std::vector<std::string>& functions) {
  // glibc makes that call nowhere else, and the function has a name only in its debug symbols.
  if (lf_is_like_once(&call) && !functions.empty() && functions.front().starts_with("libc.so.6+"))
    return true;
  for (const std::string& function : innermost(functions, 5)) {
    if (has_any_of(function, {"pthread_once", "__cxa_guard_acquire", "::Once::call", "::Once>::call"}))
      return true;
    // Beyond these it is the program that waits, maybe in the very function that is called once.
    if (!has_any_of(function, {"syscall", "futex", "park"})) break;
  }
  return false;
}

/// Nothing if no name tells. Those that only make the system call do not, and the first that does is what
/// waits.
std::optional<bool> is_named_for_lock(const std::vector<std::string>& functions) {
  for (const std::string& function : innermost(functions, 4)) {
    if (has_any_of(function, {"cond", "Cond", "park", "join", "barrier", "sem_", "Baton", "latch"}))
      return false;
    if (has_any_of(function, {"_lock", "::lock", ".lock", "Lock", "timedlock", "clocklock", "_contended"}))
      return true;
  }
  return std::nullopt;
}

}  // namespace

bool Futexes::is_lock(const lf_futex_sample& futex, std::uint32_t stack,
                      std::span<const Address> places) const {
  if (futex.lock_class != LF_FUTEX_UNSURE || stack == 0) return futex.lock_class != LF_FUTEX_UNSURE;
  const lf_futex_call call = futex_call_in(futex.context);
  const std::vector<std::string> functions = stacks_.frames_of(stack);
  if (waits_for_once(call, functions)) return true;
  if (lf_is_like_once(&call)) return false;
  if (const auto is_named = is_named_for_lock(functions); is_named || !lf_is_like_rusts(&call))
    return is_named.value_or(false);

  // A stripped Rust program still has the code of its locks, in the caller of syscall() or in that one's.
  constexpr std::size_t near = 112;
  const bool is_like_rwlock = futex.user_address != call.address || call.value >> 30 != 0;
  return std::ranges::any_of(
      places.subspan(1, std::min<std::size_t>(places.size() - 1, 2)), [&](Address place) {
        const std::string code = machine_.user_memory().read(futex.context.mm, place - near, 2 * near);
        return (call.value == LF_FUTEX_CONTENDED &&
                arch::is_like_rusts_mutex(std::string_view(code).substr(0, near))) ||
               (is_like_rwlock && arch::is_like_rusts_rwlock(code));
      });
}

std::uint32_t Futexes::stack_of(const lf_futex_sample& futex, std::vector<Address>& places) {
  if (futex.size != 0) {
    const std::size_t size = std::min<std::size_t>(futex.size, sizeof futex.stack);
    return stacks_.number_of(futex.context, {reinterpret_cast<const char*>(futex.stack), size}, &places);
  }
  return futex.switches != 0 ? stacks_.number_if_stayed(futex.context, futex.switches, &places)
                             : stacks_.number_of(futex.context, &places);
}

ObjectPtr Futexes::describe(const kernel::WaiterSample& waiter_sample, ObjectPtr before) {
  lf_futex_sample futex{};
  if (waiter_sample.bytes.size() < offsetof(lf_futex_sample, stack)) return before;
  std::memcpy(&futex, waiter_sample.bytes.data(), std::min(waiter_sample.bytes.size(), sizeof futex));
  kernel::LockObject object{.lock_class = "futex", .lock_address = futex.user_address};
  // A private futex's key comes back in a process that gets the same mm.
  if ((futex.traits & LF_IN_SHARED_MEMORY) == 0) object.identity = {futex.context.program};
  if (before && before->identity != object.identity) before = nullptr;
  const bool was_lock = before && !before->is_idle, is_unsure = futex.lock_class == LF_FUTEX_UNSURE;
  if (was_lock && !is_unsure) return before;

  std::vector<Address> places;
  const std::uint32_t stack = stack_of(futex, places);
  object.is_idle = !is_lock(futex, stack, places);
  // A lock's memory can go to a condition variable, but it takes a function's name to tell that.
  if (was_lock && (!object.is_idle || is_named_for_lock(stacks_.frames_of(stack)).value_or(true)))
    return before;

  using enum FutexVerdict::Kind;
  const bool was_idle = before && before->is_idle;
  if (is_unsure)
    verdicts_.push_back({waiter_sample.address, !object.is_idle ? lock : was_idle ? idle_again : seems_idle});
  if (!object.is_idle) return name_lock(futex, stack, std::move(object));
  return was_idle ? before : std::make_shared<const kernel::LockObject>(std::move(object));
}

ObjectPtr Futexes::name_lock(const lf_futex_sample& futex, std::uint32_t stack, kernel::LockObject object) {
  const auto pid = static_cast<int>(futex.context.pid);
  if (pid != 0) object.name = variables_.name_at(pid, futex.context.mm, futex.user_address);
  if (!stacks_.is_current(futex.context)) object.name.clear();
  object.waited_in = stacks_.function_of(stack);
  grammar::LockName name{.form = grammar::LockForm::pthread, .number = futex.user_address, .process = pid};
  object.exact_name = object.name_by_address = canonical(name);
  const bool can_be_spelled = std::ranges::all_of(
      object.name, [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_.$:+", c); });
  if (!object.name.empty() && can_be_spelled)
    object.exact_name = formatted("pthread({})@{}", object.name, pid);

  const lf_futex_call call = futex_call_in(futex.context);
  const bool is_once = futex.lock_class == LF_FUTEX_UNSURE &&
                       waits_for_once(call, stacks_.frames_of(stack)) && !lf_is_like_rusts(&call);
  if (is_once) object.lock_class = kernel::once_class;
  if (is_once) object.name = demangled(object.name);
  if (const std::string_view own = is_once ? "" : glibc_class_of(stacks_.frames_in_glibc(stack));
      !own.empty()) {
    object.lock_class = own;
    // Its place inside a variable of glibc's tells a reader nothing.
    object.name.erase(
        object.name.starts_with("_rtld_") ? 0 : std::min(object.name.find('+'), object.name.size()));
  }
  if (object.lock_class != "futex") object.exact_name.clear();
  return std::make_shared<const kernel::LockObject>(std::move(object));
}

}  // namespace lockfilter::stalls::sample
