// The one value for a lock that has been seen, and its one printer. The filter language is its parser.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/text.hpp"
#include "lockfilter/lock.hpp"

namespace lockfilter::kernel {

struct LockId {
  std::uint64_t address = 0;
  LockKind kind = LockKind::mutex;
  std::uint32_t process = 0;     ///< For an mmap_lock, whose it is.
  std::uint32_t generation = 0;  ///< Counts the times that its memory was seen to have gone to another use.

  auto operator<=>(const LockId&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// What a waiter saw of a lock, while it kept that alive.
struct WaiterSample {
  std::uint64_t address = 0;
  LockKind kind = LockKind::mutex;
  std::span<const std::uint8_t> bytes;  ///< The memory with the lock in its middle. May be empty.
  std::string_view caller;              ///< The function that waited.
  std::string waiter;                   ///< Its process, as "nginx[123]".
};

/// The struct that a lock is in.
struct LockObject {
  std::string lock_class;  ///< Such as "inode::i_rwsem".
  std::string name;        ///< Its path, mount, device, cgroup, CPU or process. Empty if that is not known.
  std::string exact_name;  ///< Such as inode("/srv")->i_rwsem, if a filter can name this very lock so.
  /// Tells it from a later object at the same address.
  std::array<std::uint64_t, 3> identity{};
  std::uint64_t address = 0;
  std::string device;  ///< Of a file system's object.

  // Of a futex or a file lock, whose LockId may have only a key.
  std::uint64_t lock_address = 0;  ///< A futex's is in its process.
  std::string name_by_address;     ///< pthread(0x55d0c0a1b040)@1234

  // Of a futex.
  std::string waited_in;
  bool is_idle = false;  ///< Its waiters' stacks show that it is no lock.
};

inline constexpr std::string_view once_class = "glibc::once";

struct NamedLock {
  LockId id;
  std::string static_name;  ///< For a static lock, as "lockfilter locks" lists it.
  std::shared_ptr<const LockObject> object;

  std::uint64_t address() const {
    return object && object->lock_address != 0 ? object->lock_address : id.address;
  }
  /// As it is printed. A one-time initializer is found as a futex is, but is no mutex.
  LockKind kind() const { return object && object->lock_class == once_class ? LockKind::runtime : id.kind; }
  /// Tells it from a later lock at the same address. Unlike its generation, that holds from one run to
  /// another.
  std::pair<std::uint64_t, std::array<std::uint64_t, 3>> identity() const {
    return {id.address, id.process != 0 ? std::array<std::uint64_t, 3>{id.process}
                        : object        ? object->identity
                                        : std::array<std::uint64_t, 3>{}};
  }
  /// Whether text() has nothing better to give than the address and the kind.
  bool is_anonymous() const { return static_name.empty() && id.process == 0; }
  /// Whether its holder keeps it while it runs its own code.
  bool is_in_user_space() const {
    return id.kind == LockKind::flock || id.kind == LockKind::futex || id.kind == LockKind::runtime;
  }
  /// Accepted in a filter.
  std::string text() const {
    if (object && !object->name_by_address.empty()) return object->name_by_address;
    if (is_anonymous()) return formatted("{} as {}", hex(id.address), to_string(id.kind));
    return static_name.empty() ? formatted("mmap_lock@{}", id.process) : static_name;
  }

  /// The most telling name that stands for this lock alone.
  std::string exact_label() const {
    return is_anonymous() && object && !object->exact_name.empty() ? object->exact_name : text();
  }

  /// Like exact_label(), but it gives the class rather than an address. A filter accepts either.
  std::string label() const {
    return is_anonymous() && object && object->exact_name.empty() ? object->lock_class : exact_label();
  }
};

}  // namespace lockfilter::kernel
