// The structs that we can recognise around a lock.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "filter/compile/machine.hpp"

namespace lockfilter {

/// Paths are as in C, from the object, and "" is the object itself. One that ends at a pointer gives its
/// value, and any other its address. A * in front reads what is there.
struct ObjectType {
  std::string_view name;
  /// Pairs that are equal, and not 0, in such an object. The second may be a number. One pointer that leads
  /// back can be too few: the head of any list has that.
  std::vector<std::pair<std::string_view, std::string_view>> checks;
  /// The struct that people know it by. kernel/object_names.cpp says which types have names.
  std::optional<std::string_view> subject;
  /// What stands between inode("PATH")-> and its members, if a filter can get there so.
  std::optional<std::string_view> from_inode;
  std::string_view module;  ///< If it can be in one.

  // Where to look for a type of object that no pointer leads back to.
  lf_array array = LF_IN_ANY_MEMORY;
  std::string_view cache;             ///< It counts only if it is not merged.
  std::string_view per_cpu_variable;  ///< If that is the only one of the type.
  unsigned alignment = 0;
  /// If the checks are too weak alone: how the names of the functions that take its locks start.
  std::string_view taken_by;
  /// With no subject: whether the process that waits for it is one that uses it.
  bool is_waiters_own = false;
};

/// A struct comes before those that contain it. Any other counts if a slab cache has its name.
const std::vector<ObjectType>& object_types();

/// Such a type, as one kernel has it.
struct KnownType {
  ObjectType facts;
  const kallsyms::Types* types = nullptr;  ///< The kernel's or a module's.
  kallsyms::Types::Id id = 0;
  /// The struct that the test and the paths start from, which is `test.member` before this one. Mostly it is
  /// this one.
  kallsyms::Types::Id tested = 0;
  lf_object_test test{};
  Address direct_map = 0, vmemmap = 0;  ///< If the test needs them.

  /// Throws if this kernel lacks the struct, or what would recognise it.
  static KnownType of(const ObjectType& facts, const Machine& machine);
  /// By any row of that name. The result refers to `name`.
  static KnownType named(std::string_view name, const Machine& machine);

  /// How to reach a path's value, and its type.
  std::pair<lf_value, kallsyms::Types::Id> value_of(std::string_view path) const;
};

}  // namespace lockfilter
