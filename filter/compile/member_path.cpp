#include "filter/compile/member_path.hpp"

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter {
namespace {

using kallsyms::Types;

/// `step` is "name" or "name[3]".
Types::Member member_at(const Types& types, Types::Id type, std::string_view step, std::optional<Span> span) {
  const std::string_view name = step.substr(0, step.find('['));
  const auto member = types.member(type, name);
  if (!member) {
    throw usage_error(formatted("{} has no member {}", types.describe(type), name),
                      did_you_mean(name, types.member_names(type), "check this kernel's source"), span);
  }
  if (name.size() == step.size()) return *member;
  const auto index = parse_unsigned(step.substr(name.size() + 1, step.size() - name.size() - 2));
  const auto element = types.element(member->type, index.value_or(UINT64_MAX));
  if (!element) {
    throw usage_error(formatted("there is no {}", step),
                      formatted("{} is a {}", name, types.describe(member->type)), span);
  }
  return {element->type, member->offset + element->offset};
}

void add_hop(lf_location& lock) {
  if (lock.hop_count == LF_MAX_HOPS) {
    throw usage_error(formatted("a path may follow at most {} pointers", int{LF_MAX_HOPS}),
                      "give the lock's address instead");
  }
  lock.hops[lock.hop_count++] = lock.address;
  lock.address = 0;
}

}  // namespace

Types::Id follow_member_path(std::string_view path, Types::Id start, const Types& types, lf_location& lock,
                             Span span) {
  lock.place = LF_ON_PATH;
  Types::Id type = start;
  while (true) {
    const std::string_view step = path.substr(0, path.find_first_of("-."));
    const std::size_t begin = span.end - path.size();
    const auto step_span = span.end != 0 ? std::optional(Span{begin, begin + step.size()}) : std::nullopt;
    const Types::Member member = member_at(types, type, step, step_span);
    const auto pointee = types.pointee(member.type);
    lock.address += member.offset;
    path.remove_prefix(step.size());
    if (!path.empty() && path.starts_with("->") != pointee.has_value()) {
      throw usage_error(formatted("{} is a {}", step, types.describe(member.type)),
                        formatted("write {}{}", step, pointee ? "->" : "."), step_span);
    }
    if (pointee) add_hop(lock);
    type = pointee.value_or(member.type);
    if (path.empty()) return type;
    path.remove_prefix(path.starts_with("->") ? 2 : 1);
  }
}

}  // namespace lockfilter
