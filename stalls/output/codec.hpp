// One function for each type lists its JSON keys, and serves both directions. So what is written is what is
// read.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace lockfilter::stalls {

/// Moves values to the keys of one JSON object, or from them. A key that is missing reads as null, since
/// earlier releases wrote fewer.
class Codec {
 public:
  using Written = nlohmann::ordered_json;
  using Read = nlohmann::json;  ///< The ordered kind finds a key by going through all of them.

  static constexpr std::size_t max_entries = 100'000, max_frames = 1024;

  explicit Codec(Written& object) : out_(&object) {}
  explicit Codec(const Read& object) : in_(&object) {}

  bool reads() const { return in_ != nullptr; }
  bool has(const char* key) const { return reads() && in_->contains(key) && !in_->at(key).is_null(); }

  void flag(const char* key, bool& value) { reads() ? void(in_->at(key).get_to(value)) : put(key, value); }

  template <class Number>
  void count(const char* key, Number& value) {
    if (!reads()) return put(key, value);
    if (!in_->at(key).is_number_unsigned()) throw damaged(formatted("its {} is not a count", key));
    in_->at(key).get_to(value);
  }

  template <class Number>
  void count(const char* key, std::optional<Number>& value) {
    if (is_null(key, !value)) return value.reset();
    count(key, value ? *value : value.emplace());
  }

  void text(const char* key, std::string& value) {
    if (!reads()) return put(key, printable(value));
    value = printable(in_->at(key).get_ref<const std::string&>());
  }

  /// An empty text is null.
  void text_or_null(const char* key, std::string& value) {
    if (!is_null(key, value.empty())) text(key, value);
  }

  void texts(const char* key, std::vector<std::string>& values) {
    if (!reads()) {
      for (std::string& value : values) value = printable(value);
      return put(key, values);
    }
    for (const Read& value : list_in(key, max_frames))
      values.push_back(printable(value.get_ref<const std::string&>()));
  }

  /// A value of an enum, whose `names` are in its order.
  template <class Enum>
  void choice(const char* key, Enum& value, std::span<const std::string_view> names) {
    std::string name(names[static_cast<std::size_t>(value)]);
    text(key, name);
    value = static_cast<Enum>(index_of(key, name, names));
  }

  /// `keys` gets the codec of the inner object. Returns false for null.
  bool object(const char* key, bool is_absent, const std::function<void(Codec&)>& keys) {
    if (is_null(key, is_absent)) return false;
    Codec inner = reads() ? Codec(in_->at(key)) : Codec((*out_)[key]);
    keys(inner);
    return true;
  }

  /// A list of objects. `keys` gets the codec of each, and its value.
  template <class Value, class Keys>
  void list(const char* key, std::vector<Value>& values, const Keys& keys) {
    reads() ? values.assign(list_in(key, max_entries).size(), {}) : put(key, Written::array());
    for (std::size_t i = 0; i < values.size(); ++i) {
      Codec inner = reads() ? Codec(in_->at(key)[i]) : Codec((*out_)[key].emplace_back());
      keys(inner, values[i]);
    }
  }

  /// Writes null if `is_absent`. Returns whether the key is null, so that the caller can otherwise go on.
  bool is_null(const char* key, bool is_absent) {
    if (!reads() && is_absent) put(key, nullptr);
    return reads() ? !has(key) : is_absent;
  }

  static std::size_t index_of(const char* key, const std::string& name,
                              std::span<const std::string_view> names) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return found - names.begin();
    throw unsupported_error(formatted("this lockfilter knows no {} \"{}\"", key, name.substr(0, 80)),
                            "install a later release");
  }

  static Error damaged(std::string_view how) {
    return {ErrorKind::usage, formatted("it is damaged: {}", how)};
  }

 private:
  void put(const char* key, Written value) { (*out_)[key] = std::move(value); }

  const Read::array_t& list_in(const char* key, std::size_t most) const {
    const auto& values = in_->at(key).get_ref<const Read::array_t&>();
    if (values.size() <= most) return values;
    throw usage_error(formatted("its \"{}\" has {} entries, and the limit is {}", key, values.size(), most));
  }

  Written* out_ = nullptr;
  const Read* in_ = nullptr;
};

}  // namespace lockfilter::stalls
