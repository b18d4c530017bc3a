#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/errors.hpp"

namespace lockfilter {

/// Owns a shared memory mapping of a descriptor.
class Mapping {
 public:
  Mapping() = default;
  Mapping(int fd, std::size_t size, int protection, std::string_view what) {
    void* start = ::mmap(nullptr, size, protection, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) throw errno_error("cannot map {}", what);
    start_ = {start, Unmap{size}};
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(start_.get());
  }
  std::size_t size() const { return start_.get_deleter().size; }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(void* start) const { ::munmap(start, size); }
  };
  std::unique_ptr<void, Unmap> start_;
};

}  // namespace lockfilter
