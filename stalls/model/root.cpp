#include "stalls/model/root.hpp"

#include <algorithm>

namespace lockfilter::stalls {

std::string root_key(const Chain& chain) {
  const Link& reason = chain.cause();
  return formatted("{}{}{}{}{}", name_of(reason.cause), '\0', reason.cause_object, '\0',
                   reason.cause == Cause::frozen ? "" : without_cpu(chain.links.back().task.process_comm));
}

bool has_same_root(const Chain& one, const Chain& other) {
  const Task &root = one.links.back().task, &others_root = other.links.back().task;
  if (one.is_cycle())
    return std::ranges::any_of(one.links, [&](const Link& link) { return link.task.is(others_root); });
  if (root.is(others_root)) return true;
  return root_key(one) == root_key(other) &&
         (root.is_in_process_of(others_root) || one.cause().cause == Cause::frozen);
}

std::string resource_key(const Link& link) {
  const bool has_one = link.cause != Cause::lock && !link.cause_object.empty();
  return has_one ? formatted("{} {}", name_of(link.cause), link.cause_object) : "";
}

}  // namespace lockfilter::stalls
