#include "blame/futexes.hpp"

#include <cstring>

#include "grammar/syntax.hpp"

namespace lockfilter::blame {
namespace {

std::string_view without_parameters(std::string_view function) {
  std::size_t end = function.find('(');
  while (end != std::string_view::npos && function.substr(end).starts_with("(anonymous namespace)"))
    end = function.find('(', end + 1);
  return function.substr(0, end);
}

}  // namespace

bool is_taking_lock(const std::vector<std::string>& functions) {
  // Those that only make the system call tell nothing. The first that tells anything is what waits.
  constexpr std::size_t most_frames = 4;
  constexpr std::array idling{"cond", "Cond",  "park", "join", "barrier",
                              "sem_", "Baton", "Once", "once", "latch"};
  constexpr std::array locking{"_lock", "::lock", ".lock", "Lock", "timedlock", "clocklock", "_contended"};
  for (const std::string& function : std::span(functions).first(std::min(functions.size(), most_frames))) {
    const std::string_view name = without_parameters(function);
    const auto is_in_name = [&](const char* part) { return name.find(part) != std::string_view::npos; };
    if (std::ranges::any_of(idling, is_in_name)) return false;
    if (std::ranges::any_of(locking, is_in_name)) return true;
  }
  return false;
}

waits::ObjectPtr Futexes::describe(const session::Sighting& sighting, waits::ObjectPtr before) {
  lf_futex_sighting futex{};
  if ((before && !before->is_idle) || sighting.bytes.size() < offsetof(lf_futex_sighting, stack))
    return before;
  std::memcpy(&futex, sighting.bytes.data(), std::min(sighting.bytes.size(), sizeof futex));
  const std::string_view copy(reinterpret_cast<const char*>(futex.stack),
                              std::min<std::size_t>(futex.size, sizeof futex.stack));
  const std::uint32_t stack =
      copy.empty() ? stacks_.number_of(futex.context) : stacks_.number_of(futex.context, copy);

  session::LockObject object{.lock_class = "futex", .address = futex.user_address};
  object.is_idle =
      futex.lock_class == LF_FUTEX_UNSURE && (stack == 0 || !is_taking_lock(stacks_.frames_of(stack)));
  if (object.is_idle) {
    idle_.push_back({sighting.address, !copy.empty() || before});
    return before ? before : std::make_shared<const session::LockObject>(std::move(object));
  }

  const auto pid = static_cast<int>(futex.context.pid);
  object.name = pid != 0 ? variables_.name_at(pid, futex.user_address) : "";
  object.waited_in = stack != 0 ? stacks_.function_of(stack) : "";
  grammar::LockName name{.form = grammar::LockForm::pthread, .number = futex.user_address, .process = pid};
  object.exact_name = object.name_by_address = canonical(name);
  const bool can_be_spelled = std::ranges::all_of(
      object.name, [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_.$:+", c); });
  if (!object.name.empty() && can_be_spelled) object.exact_name = concat("pthread(", object.name, ")@", pid);
  return std::make_shared<const session::LockObject>(std::move(object));
}

}  // namespace lockfilter::blame
