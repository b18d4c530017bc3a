#pragma once

#include <deque>
#include <map>
#include <optional>

namespace lockfilter::stalls {

/// The latest values, up to a number in all, in a queue for each key.
template <class Key, class Value>
class LatestByKey {
 public:
  explicit LatestByKey(std::size_t most) : max_(most) {}

  /// Returns the oldest of all, if that had to make room.
  std::optional<Value> add(const Key& key, Value value) {
    queues_[key].push_back(std::move(value));
    order_.push_back(key);
    if (order_.size() <= max_) return std::nullopt;

    const auto queue = queues_.find(order_.front());
    Value oldest = std::move(queue->second.front());
    queue->second.pop_front();
    if (queue->second.empty()) queues_.erase(queue);
    order_.pop_front();
    return oldest;
  }

  /// Oldest first.
  const std::deque<Value>& of(const Key& key) const {
    static const std::deque<Value> none;
    const auto queue = queues_.find(key);
    return queue == queues_.end() ? none : queue->second;
  }

  bool is_empty() const { return order_.empty(); }

  void clear() {
    queues_.clear();
    order_.clear();
  }

 private:
  std::size_t max_;
  std::map<Key, std::deque<Value>> queues_;
  std::deque<Key> order_;
};

}  // namespace lockfilter::stalls
