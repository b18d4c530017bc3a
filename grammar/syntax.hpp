// The syntax tree of a filter. Aliases, units and constants are already resolved in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "grammar/fields.hpp"
#include "lockfilter/error.hpp"
#include "lockfilter/lock.hpp"

namespace lockfilter::grammar {

enum class LockForm {
  symbol,
  address,
  path,
  inode,
  member,
  pthread,
  flock,
  kind,
  slab,
  any,
  mmap_lock,
  mmap_lock_of_process,
  mmap_lock_any,
  siglock,
  rq_lock,
  zone_lock,
  rcu,
  rcu_trace,
};

struct LockName {
  LockForm form = LockForm::symbol;
  std::string name;                     ///< A symbol, a slab cache, or members such as "files->file_lock".
  std::string module;                   ///< Of a symbol, if given.
  std::optional<std::uint64_t> number;  ///< An offset into a symbol, an address, or a pid.
  std::optional<LockKind> kind;         ///< The kind of that form, or the one stated with "as".
  Span span;
  std::string owner;  ///< What those members are of: an inode's file, or a type. Or a flock's file.
  Span owner_span, members_span;
  int process = 0;  ///< Of a pthread mutex, which has a name and perhaps an offset, or else an address.
};

enum class Relation { held, blocking, waiting };
enum class Mode { either, read, write };
enum class Operator { equal, unequal, less, at_most, greater, at_least, has_bits, matches };

/// For how long held_for asks that the lock has been held.
struct Length {
  Operator op = Operator::greater;
  std::uint64_t nanoseconds = 0;
};

struct LockTest {
  Relation relation = Relation::held;
  LockName lock;
  Mode mode = Mode::either;
  std::optional<Length> length;
};

struct Comparison {
  Field field;
  Operator op = Operator::equal;
  std::uint64_t number = 0;
  std::string text;  ///< For text and cgroup fields.
  Span value_span;
};

enum class Connective { negation, all, any };

struct Node {
  std::variant<Connective, LockTest, Comparison> content;
  std::vector<Node> children;  ///< Of a connective.
  Span span;
};

/// Texts that differ only in spelling print the same, and the result parses to the same tree.
std::string canonical(const Node& node);
std::string canonical(const LockName& lock);

}  // namespace lockfilter::grammar
