#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "kallsyms/symbols.hpp"

struct Elf;

namespace lockfilter::kallsyms {

/// An uncompressed kernel image, for either processor.
class Vmlinux : public Memory {
 public:
  explicit Vmlinux(std::string path);
  static bool is_elf(const std::string& path);

  /// At the addresses that it was linked for.
  SymbolTable symbols() const;
  Address text_address() const { return text_address_; }
  /// Empty if it has no such section.
  std::string_view section(std::string_view name) const;

  /// From now on, read() takes the addresses of a boot that KASLR moved by `slide`.
  void move_by(Address slide) { slide_ = slide; }
  bool read(Address address, std::span<std::uint8_t> bytes) const override;
  Address relocation() const override { return slide_; }
  const arch::Processor& processor() const override { return *processor_; }

 private:
  std::string path_;
  std::shared_ptr<Elf> elf_;
  std::string_view file_;
  const arch::Processor* processor_ = nullptr;
  Address text_address_ = 0;
  Address slide_ = 0;
};

}  // namespace lockfilter::kallsyms
