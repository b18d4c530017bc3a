#include "kallsyms/types.hpp"

#include <bpf/btf.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/errors.hpp"
#include "base/privilege.hpp"
#include "base/text.hpp"

namespace lockfilter::kallsyms {
namespace {

/// Bounds every walk, since a damaged file's types may form a loop.
constexpr int deepest_nesting = 16;

constexpr std::array<std::pair<std::string_view, LockKind>, 11> lock_types{{
    {"mutex", LockKind::mutex},
    {"rt_mutex", LockKind::rt_mutex},
    {"rw_semaphore", LockKind::rwsem},
    {"percpu_rw_semaphore", LockKind::percpu_rwsem},
    {"semaphore", LockKind::semaphore},
    {"spinlock", LockKind::spinlock},
    {"raw_spinlock", LockKind::raw_spinlock},
    {"rwlock_t", LockKind::rwlock},
    {"rwlock", LockKind::rwlock},
    {"srcu_struct", LockKind::srcu},
    {"ww_mutex", LockKind::mutex},
}};

const btf_type& type_at(const btf* types, Types::Id id) {
  const btf_type* type = btf__type_by_id(types, id);
  return *(type ? type : btf__type_by_id(types, 0));
}

std::string_view name_at(const btf* types, std::uint32_t offset) {
  const char* name = btf__name_by_offset(types, offset);
  return name ? name : "";
}

/// Calls `visit(name, member)` for each named member, those of anonymous members included.
template <class Visit>
void each_member(const btf* types, Types::Id id, std::uint32_t offset, int depth, const Visit& visit) {
  const btf_type& type = type_at(types, std::max(btf__resolve_type(types, id), 0));
  if (!btf_is_composite(&type) || depth > deepest_nesting) return;
  for (unsigned i = 0; i < btf_vlen(&type); ++i) {
    const btf_member& member = btf_members(&type)[i];
    const std::uint32_t bits = btf_member_bit_offset(&type, i);
    if (const std::string_view name = name_at(types, member.name_off); !name.empty()) {
      visit(name, Types::Member{member.type, offset + bits / 8, bits % 8});
    } else if (member.type != id) {
      each_member(types, member.type, offset + bits / 8, depth + 1, visit);
    }
  }
}

}  // namespace

/// The types by the hashes of their names. Functions are left out, since they are many and few are asked for.
class Types::Index {
 public:
  /// A module's has only what it adds to `base`.
  explicit Index(const btf* types, std::shared_ptr<const Index> base = nullptr)
      : base_(std::move(base)), count_(btf__type_cnt(types)) {
    for (Id id = base_ ? base_->count_ : 1; id < count_; ++id) {
      const btf_type& type = type_at(types, id);
      if (type.name_off != 0 && !btf_is_func(&type))
        entries_.push_back(hash_of(name_at(types, type.name_off)) << 32 | id);
    }
    std::ranges::sort(entries_);
  }

  /// Those that may have that name.
  std::vector<Id> candidates(std::string_view name) const {
    std::vector<Id> ids = base_ ? base_->candidates(name) : std::vector<Id>{};
    const std::uint64_t hash = hash_of(name);
    for (auto entry = std::ranges::lower_bound(entries_, hash << 32);
         entry != entries_.end() && *entry >> 32 == hash; ++entry)
      ids.push_back(static_cast<Id>(*entry));
    return ids;
  }

 private:
  static std::uint64_t hash_of(std::string_view name) { return std::hash<std::string_view>{}(name) >> 32; }

  std::shared_ptr<const Index> base_;
  Id count_;
  std::vector<std::uint64_t> entries_;  ///< A hash above an ID.
};

Types::Types(std::string_view bytes, const std::string& origin)
    : btf_(btf__new(bytes.data(), bytes.size()), btf__free) {
  if (!btf_) {
    throw usage_error(
        origin + (bytes.starts_with("\x9f\xeb") ? " is truncated or damaged BTF" : " is not BTF"),
        "give a copy of /sys/kernel/btf/vmlinux");
  }
  index_ = std::make_shared<const Index>(btf_.get());
  if (!find_struct("task_struct")) {
    throw usage_error(origin + " is not the BTF of a kernel", "give a copy of /sys/kernel/btf/vmlinux");
  }
}

std::optional<Types> Types::with_module(const std::string& path) const {
  btf* split = btf__parse_raw_split(path.c_str(), btf_.get());
  if (!split) return std::nullopt;
  return Types(std::shared_ptr<btf>(split, [base = btf_](btf* types) { btf__free(types); }),
               std::make_shared<const Index>(split, index_));
}

std::vector<Types::Id> Types::named(std::string_view name) const {
  std::vector<Id> ids = index_->candidates(name);
  std::erase_if(ids, [&](Id id) { return name_at(btf_.get(), type_at(btf_.get(), id).name_off) != name; });
  return ids;
}

std::optional<Types::Id> Types::find(std::string_view name, unsigned kind) const {
  for (const Id id : named(name)) {
    if (btf_kind(&type_at(btf_.get(), id)) == kind) return id;
  }
  return std::nullopt;
}

Types::Id Types::resolve(Id type) const { return std::max(btf__resolve_type(btf_.get(), type), 0); }

std::optional<Types::Id> Types::find_struct(std::string_view name) const {
  return find(name, BTF_KIND_STRUCT);
}

std::optional<Types::Id> Types::find_typedef(std::string_view name) const {
  return find(name, BTF_KIND_TYPEDEF);
}

std::optional<Types::Id> Types::find_function(std::string_view name) const {
  const auto [entry, is_new] = functions_.try_emplace(std::string(name));
  const int id = is_new ? btf__find_by_name_kind(btf_.get(), entry->first.c_str(), BTF_KIND_FUNC) : 0;
  if (id > 0) entry->second = id;
  return entry->second;
}

std::optional<Types::Id> Types::find_tracepoint(std::string_view name) const {
  return find_typedef(formatted("btf_trace_{}", name));
}

std::optional<Types::Id> Types::find_variable(std::string_view name) const {
  const auto variable = find(name, BTF_KIND_VAR);
  return variable ? std::optional(type_at(btf_.get(), *variable).type) : std::nullopt;
}

std::optional<Types::Member> Types::find_per_cpu_variable(std::string_view name) const {
  const auto section_id = find(".data..percpu", BTF_KIND_DATASEC);
  if (!section_id) return std::nullopt;
  const btf_type& section = type_at(btf_.get(), *section_id);
  for (const btf_var_secinfo& entry : std::span(btf_var_secinfos(&section), btf_vlen(&section))) {
    const btf_type& variable = type_at(btf_.get(), entry.type);
    if (name_at(btf_.get(), variable.name_off) == name) return Member{variable.type, entry.offset};
  }
  return std::nullopt;
}

std::optional<Types::Member> Types::member(Id type, std::string_view name) const {
  std::optional<Member> found;
  each_member(btf_.get(), type, 0, 0, [&](std::string_view candidate, Member member) {
    if (candidate == name) found = member;
  });
  return found;
}

std::optional<Types::Member> Types::member(std::string_view struct_name, std::string_view path) const {
  const auto [known, is_new] = members_.try_emplace((member_name_.assign(struct_name) += '.').append(path));
  if (!is_new) return known->second;
  Member place{find_struct(struct_name).value_or(0)};
  for (const std::string_view name : split(path, '.')) {
    const auto inner = member(place.type, name);
    if (!inner) return std::nullopt;
    place = {inner->type, place.offset + inner->offset, inner->bit};
  }
  return known->second = place;
}

std::uint32_t Types::offset_of(std::string_view struct_name, std::string_view path) const {
  if (const auto found = member(struct_name, path)) return found->offset;
  throw unsupported_error(formatted("this kernel's struct {} has no member {}", struct_name, path),
                          std::string(see_doctor));
}

std::vector<std::string_view> Types::member_names(Id type) const {
  std::vector<std::string_view> names;
  each_member(btf_.get(), type, 0, 0, [&](std::string_view name, Member) { names.push_back(name); });
  return names;
}

std::optional<Types::Id> Types::pointee(Id type) const {
  const btf_type& pointer = type_at(btf_.get(), resolve(type));
  return btf_is_ptr(&pointer) ? std::optional(pointer.type) : std::nullopt;
}

std::optional<Types::Member> Types::element(Id array, std::uint64_t index) const {
  const btf_type& type = type_at(btf_.get(), resolve(array));
  if (!btf_is_array(&type) || index >= btf_array(&type)->nelems) return std::nullopt;
  const Id element = btf_array(&type)->type;
  return Member{element, static_cast<std::uint32_t>(index * size_of(element))};
}

std::size_t Types::size_of(Id type) const {
  return std::max<std::int64_t>(btf__resolve_size(btf_.get(), type), 0);
}

bool Types::is_integer(Id type) const { return btf_is_int(&type_at(btf_.get(), resolve(type))); }

std::size_t Types::tracepoint_arguments(Id tracepoint) const {
  // The first parameter is the tracer's own.
  return btf_vlen(&type_at(btf_.get(), resolve(pointee(tracepoint).value_or(0)))) - 1;
}

std::string Types::describe(Id type) const {
  std::string suffix;
  for (int depth = 0; depth < deepest_nesting; ++depth) {
    const btf_type& described = type_at(btf_.get(), type);
    if (btf_is_ptr(&described)) suffix += " *";
    if (btf_is_array(&described)) suffix += formatted("[{}]", btf_array(&described)->nelems);
    if (!btf_is_ptr(&described) && !btf_is_array(&described) && !btf_is_mod(&described)) {
      return formatted("{}{}{}{}", btf_is_struct(&described) ? "struct " : "", type == 0 ? "void" : "",
                       name_at(btf_.get(), described.name_off), suffix);
    }
    type = btf_is_array(&described) ? btf_array(&described)->type : described.type;
  }
  return suffix;
}

bool Types::is_realtime() const {
  if (!is_realtime_) is_realtime_ = member("mutex", "rtmutex").has_value();
  return *is_realtime_;
}

std::optional<LockKind> Types::lock_kind(Id type) const {
  for (int depth = 0; depth < deepest_nesting; ++depth) {
    const btf_type& candidate = type_at(btf_.get(), type);
    const std::string_view own_name = name_at(btf_.get(), candidate.name_off);
    for (const auto& [name, kind] : lock_types) {
      if (name != own_name) continue;
      return kind == LockKind::raw_spinlock && !is_realtime() ? LockKind::spinlock : kind;
    }
    if (!btf_is_typedef(&candidate) && !btf_is_mod(&candidate)) break;
    type = candidate.type;
  }
  return std::nullopt;
}

std::optional<std::size_t> Types::size_of(LockKind kind) const {
  for (const auto& [name, candidate] : lock_types) {
    if (candidate != kind) continue;
    const auto type = find(name, name.ends_with("_t") ? BTF_KIND_TYPEDEF : BTF_KIND_STRUCT);
    if (type) return size_of(*type);
  }
  return std::nullopt;
}

std::vector<Types::LockMember> Types::locks_in(Id type) const {
  std::vector<LockMember> locks;
  std::string path;
  each_member(btf_.get(), type, 0, 0,
              [&](std::string_view name, Member member) { add_locks(member, path = name, 0, locks); });
  return locks;
}

/// `path` is that of `place`. What is appended to it is left there.
void Types::add_locks(Member place, std::string& path, int depth, std::vector<LockMember>& locks) const {
  constexpr std::uint64_t max_elements = 8;
  const btf_type& type = type_at(btf_.get(), resolve(place.type));
  if (depth > deepest_nesting || !(btf_is_composite(&type) || btf_is_array(&type))) return;
  if (const auto kind = lock_kind(place.type)) {
    locks.push_back({path, place.offset, *kind});
    if (kind == LockKind::raw_spinlock ||
        (!is_realtime() && (kind == LockKind::spinlock || kind == LockKind::rwlock)))
      return;
  }
  const std::size_t length = path.size(), count_before = locks.size();
  // If the first element has no lock, none has.
  for (std::uint64_t i = 0; i < max_elements && (i == 0 || locks.size() > count_before); ++i) {
    if (const auto inner = element(place.type, i))
      add_locks({inner->type, place.offset + inner->offset}, path.erase(length) += formatted("[{}]", i),
                depth + 1, locks);
  }
  each_member(btf_.get(), place.type, place.offset, 0, [&](std::string_view name, Member member) {
    add_locks(member, (path.erase(length) += '.').append(name), depth + 1, locks);
  });
}

}  // namespace lockfilter::kallsyms
