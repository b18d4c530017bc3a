#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lockfilter/lock.hpp"

struct btf;

namespace lockfilter::kallsyms {

/// A kernel's BTF.
class Types {
 public:
  using Id = std::uint32_t;

  /// Something of a type, at an offset in bytes.
  struct Member {
    Id type = 0;
    std::uint32_t offset = 0;
    std::uint32_t bit = 0;  ///< Of a bit field, within that byte.
  };

  struct LockMember {
    std::string path;  ///< Such as "s_writers.rw_sem[1]".
    std::uint32_t offset;
    LockKind kind;
  };

  /// `origin` names the bytes in errors.
  Types(std::string_view bytes, const std::string& origin);
  /// A copy that is quick to make, as for another thread.
  Types without_caches() const { return {btf_, index_}; }
  /// These, and those of a module, from its file in /sys/kernel/btf. Nothing if that cannot be read.
  std::optional<Types> with_module(const std::string& path) const;

  const btf* raw() const { return btf_.get(); }

  /// The types of any kind that have that name, but for functions. Earlier ones come first.
  std::vector<Id> named(std::string_view name) const;
  std::optional<Id> find_struct(std::string_view name) const;
  std::optional<Id> find_typedef(std::string_view name) const;
  std::optional<Id> find_function(std::string_view name) const;
  /// The type that a tp_btf program attaches to.
  std::optional<Id> find_tracepoint(std::string_view name) const;
  std::optional<Id> find_variable(std::string_view name) const;
  /// With its offset into each CPU's area.
  std::optional<Member> find_per_cpu_variable(std::string_view name) const;

  /// Looks into anonymous structs and unions too.
  std::optional<Member> member(Id type, std::string_view name) const;
  /// `path` is such as "se.cfs_rq".
  std::optional<Member> member(std::string_view struct_name, std::string_view path) const;
  /// From now on, that finds no such member. `name` is such as "task_struct.se.cfs_rq".
  void hide_member(const std::string& name) { members_[name].reset(); }
  /// The same where the kernel must have it.
  std::uint32_t offset_of(std::string_view struct_name, std::string_view path) const;
  std::vector<std::string_view> member_names(Id type) const;

  std::optional<Id> pointee(Id type) const;
  std::optional<Member> element(Id array, std::uint64_t index) const;
  std::size_t size_of(Id type) const;
  bool is_integer(Id type) const;
  std::size_t tracepoint_arguments(Id tracepoint) const;
  /// "struct files_struct *"
  std::string describe(Id type) const;

  bool is_realtime() const;
  std::optional<LockKind> lock_kind(Id type) const;
  std::optional<std::size_t> size_of(LockKind kind) const;
  /// Every lock in a struct, however deep. That includes the spinlock inside a lock that sleeps.
  std::vector<LockMember> locks_in(Id type) const;

 private:
  class Index;

  Types(std::shared_ptr<btf> types, std::shared_ptr<const Index> index)
      : btf_(std::move(types)), index_(std::move(index)) {}

  void add_locks(Member place, std::string& path, int depth, std::vector<LockMember>& locks) const;
  std::optional<Id> find(std::string_view name, unsigned kind) const;
  Id resolve(Id type) const;

  std::shared_ptr<btf> btf_;
  std::shared_ptr<const Index> index_;
  mutable std::unordered_map<std::string, std::optional<Id>> functions_;
  mutable std::optional<bool> is_realtime_;
  mutable std::string member_name_;  ///< Kept so that a lookup allocates nothing.
  mutable std::unordered_map<std::string, std::optional<Member>> members_;
};

}  // namespace lockfilter::kallsyms
