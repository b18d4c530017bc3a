#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "profile/report/profile.hpp"

namespace lockfilter::report {

enum class Key { lock, comm, pid, tid, cgroup, state, stack, operation, cause };
using Keys = std::vector<Key>;

std::string_view name_of(Key key);
/// "comm,pid". With none `allowed`, all are.
Keys parse_keys(std::string_view list, const Keys& allowed = {});
/// Empty if `group` has none. A stack has no single value.
std::string value_of(const Group& group, Key key);

/// Sums rows that have the same Group.
class RowSums {
 public:
  void add(const Row& row);
  /// Heaviest first, and otherwise in order of appearance.
  std::vector<Row> sorted() &&;

 private:
  struct Hash {
    std::size_t operator()(const Group& group) const;
  };
  std::vector<Row> rows_;
  std::unordered_map<Group, std::size_t, Hash> index_;
};

/// One row for each combination of `keys`.
std::vector<Row> group_by(const std::vector<Row>& rows, const Keys& keys);

}  // namespace lockfilter::report
