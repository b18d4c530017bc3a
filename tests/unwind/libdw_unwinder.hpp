#pragma once

#include <memory>
#include <vector>

#include "tests/unwind/tracee.hpp"

struct Dwfl;

namespace lockfilter::test {

/// libdw's own unwinder, which ours is measured against.
class LibdwUnwinder {
 public:
  explicit LibdwUnwinder(const std::vector<LoadedCode>& code);
  LibdwUnwinder(const LibdwUnwinder&) = delete;
  LibdwUnwinder& operator=(const LibdwUnwinder&) = delete;

  /// Leaf first. Valid until the next call.
  const std::vector<std::uint64_t>& unwind(const Capture& capture);

 private:
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  const Capture* capture_ = nullptr;
  std::vector<std::uint64_t> addresses_;
};

std::vector<std::uint64_t> addresses_of(const unwind::Stack& stack);

}  // namespace lockfilter::test
