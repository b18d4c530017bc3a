#include "filter/compile/member_path.hpp"

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter {
namespace {

using kallsyms::Types;

class PathWalk {
 public:
  PathWalk(const Types& types, Types::Id start, lf_location& lock)
      : types_(types), lock_(lock), type_(start) {}

  Types::Id type() const { return type_; }
  bool at_pointer() const { return types_.pointee(type_).has_value(); }

  void follow_pointer() {
    if (lock_.hop_count == LF_MAX_HOPS) {
      throw usage_error(formatted("a path may follow at most {} pointers", int{LF_MAX_HOPS}),
                        "give the lock's address instead");
    }
    lock_.hops[lock_.hop_count++] = lock_.address;
    lock_.address = 0;
    type_ = *types_.pointee(type_);
  }

  /// `step` is "name" or "name[3]".
  void enter(std::string_view step, std::optional<Span> span) {
    const std::string_view name = step.substr(0, step.find('['));
    const auto member = types_.member(type_, name);
    if (!member) {
      throw usage_error(formatted("{} has no member {}", types_.describe(type_), name),
                        did_you_mean(name, types_.member_names(type_), "check this kernel's source"), span);
    }
    move_to(*member);
    if (name.size() == step.size()) return;
    const auto index = parse_unsigned(step.substr(name.size() + 1, step.size() - name.size() - 2));
    const auto element = types_.element(type_, index.value_or(UINT64_MAX));
    if (!element) {
      throw usage_error(formatted("there is no {}", step),
                        formatted("{} is a {}", name, types_.describe(type_)), span);
    }
    move_to(*element);
  }

 private:
  void move_to(Types::Member member) {
    lock_.address += member.offset;
    type_ = member.type;
  }

  const Types& types_;
  lf_location& lock_;
  Types::Id type_;
};

}  // namespace

Types::Id follow_member_path(std::string_view path, Types::Id start, const Types& types, lf_location& lock,
                             Span span) {
  lock.place = LF_ON_PATH;
  PathWalk walk(types, start, lock);
  while (true) {
    const std::string_view step = path.substr(0, path.find_first_of("-."));
    const std::size_t begin = span.end - path.size();
    const auto step_span = span.end != 0 ? std::optional(Span{begin, begin + step.size()}) : std::nullopt;
    walk.enter(step, step_span);
    path.remove_prefix(step.size());
    if (!path.empty() && path.starts_with("->") != walk.at_pointer()) {
      throw usage_error(formatted("{} is a {}", step, types.describe(walk.type())),
                        formatted("write {}{}", step, walk.at_pointer() ? "->" : "."), step_span);
    }
    if (walk.at_pointer()) walk.follow_pointer();
    if (path.empty()) return walk.type();
    path.remove_prefix(path.starts_with("->") ? 2 : 1);
  }
}

}  // namespace lockfilter
