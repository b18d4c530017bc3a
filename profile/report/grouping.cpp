#include "profile/report/grouping.hpp"

#include <algorithm>
#include <functional>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

constexpr std::string_view key_names[] = {"lock",  "comm",  "pid",       "tid",  "cgroup",
                                          "state", "stack", "operation", "cause"};

void copy_part(const Group& from, Group& to, Key key) {
  switch (key) {
    case Key::lock: to.lock = from.lock; break;
    case Key::comm: to.comm = from.comm; break;
    case Key::pid: to.pid = from.pid; break;
    case Key::tid: to.tid = from.tid; break;
    case Key::cgroup: to.cgroup = from.cgroup; break;
    case Key::state: to.state = from.state; break;
    case Key::stack: to.stack = from.stack; break;
    case Key::operation: to.operation = from.operation; break;
    case Key::cause: to.cause = from.cause; break;
  }
}

}  // namespace

std::string_view name_of(Key key) { return key_names[static_cast<int>(key)]; }

Keys parse_keys(std::string_view list, const Keys& allowed) {
  const std::vector<std::string_view> names(std::begin(key_names), std::end(key_names));
  std::vector<std::string_view> usable = allowed.empty() ? names : std::vector<std::string_view>{};
  for (const Key key : allowed) usable.push_back(name_of(key));
  const std::string choices = "use some of " + join(usable, ",");
  Keys keys;
  for (const std::string_view word : split(list, ',')) {
    const auto name = std::ranges::find(names, trim(word));
    if (std::ranges::count(usable, trim(word)) == 0) {
      throw usage_error(formatted("cannot group by '{}'", word), did_you_mean(word, usable, choices));
    }
    const auto key = static_cast<Key>(name - names.begin());
    if (std::ranges::find(keys, key) == keys.end()) keys.push_back(key);
  }
  if (keys.empty()) throw usage_error("nothing to group by", choices);
  return keys;
}

std::string value_of(const Group& group, Key key) {
  switch (key) {
    case Key::lock: return std::string(group.lock);
    case Key::comm: return std::string(group.comm);
    case Key::pid: return group.pid ? std::to_string(*group.pid) : "";
    case Key::tid: return group.tid ? std::to_string(*group.tid) : "";
    case Key::cgroup: return std::string(group.cgroup);
    case Key::state: return group.state ? std::string(name_of(*group.state)) : "";
    case Key::operation: return std::string(group.operation);
    case Key::cause: return std::string(group.cause);
    case Key::stack: break;
  }
  return {};
}

std::size_t RowSums::Hash::operator()(const Group& group) const {
  std::size_t hash = 0;
  const auto mix = [&hash]<class... Parts>(const Parts&... parts) {
    ((hash = hash * 1000003 + std::hash<Parts>{}(parts)), ...);
  };
  mix(group.lock, group.comm, group.cgroup, group.pid, group.tid, group.state, group.stack,
      group.operation.data(), group.cause.data());
  return hash;
}

void RowSums::add(const Row& row) {
  const auto [entry, is_new] = index_.try_emplace(row, rows_.size());
  if (is_new) {
    rows_.push_back(row);
  } else {
    rows_[entry->second].samples += row.samples;
    rows_[entry->second].weight += row.weight;
  }
}

std::vector<Row> RowSums::sorted() && {
  index_.clear();
  std::ranges::stable_sort(rows_, std::greater{}, &Row::weight);
  return std::move(rows_);
}

std::vector<Row> group_by(const std::vector<Row>& rows, const Keys& keys) {
  RowSums sums;
  for (const Row& row : rows) {
    Row part{{}, row.samples, row.weight};
    for (const Key key : keys) copy_part(row, part, key);
    sums.add(part);
  }
  return std::move(sums).sorted();
}

}  // namespace lockfilter::report
