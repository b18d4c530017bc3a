// Machine code, as the text of a kernel with two lock functions and one function that may call them.
#include "kallsyms/call_sites.hpp"

#include <algorithm>

#include "tests/fuzz/fuzzer.hpp"

namespace lockfilter::test {
namespace {

using kallsyms::Address;

constexpr Address text_start = 0xffffffff81000000;

class Text : public kallsyms::Memory {
 public:
  Text(std::string_view code, const arch::Processor& processor) : code_(code), processor_(processor) {}

  const arch::Processor& processor() const override { return processor_; }

  bool read(Address address, std::span<std::uint8_t> bytes) const override {
    if (address < text_start || address - text_start + bytes.size() > code_.size()) return false;
    std::ranges::copy(code_.substr(address - text_start, bytes.size()), bytes.begin());
    return true;
  }

 private:
  std::string_view code_;
  const arch::Processor& processor_;
};

void check_as(const arch::Processor& processor, std::string_view input) {
  const arch::Code code{{reinterpret_cast<const std::uint8_t*>(input.data()), input.size()}, text_start};
  for (std::size_t offset = 0; offset < input.size(); ++offset) {
    const auto instruction = processor.decode(code, offset);
    require(!instruction || (instruction->length > 0 && offset + instruction->length <= input.size()),
            "an instruction lies within the code");
  }

  constexpr std::size_t callers_start = 0x30;
  if (input.size() <= callers_start) return;
  const kallsyms::SymbolTable symbols({{text_start + 0x10, "mutex_lock", "", 0, true},
                                       {text_start + 0x20, "down_read", "", 0, true},
                                       {text_start + callers_start, "caller", "", 0, true},
                                       {text_start + input.size(), "_etext", "", 0, true}},
                                      {});
  const Text text(input, processor);
  const kallsyms::CallSiteScanner scanner(symbols, text);
  const kallsyms::Findings all = scanner.everything();
  // arm64's quick search reaches only as far from a page as a compiler's anchors do.
  if (&processor == &arch::arm64::processor) return;
  for (const auto& [address, sites] : all.locks) {
    if (address + 1 == 0) continue;
    kallsyms::Findings near = scanner.around(address, address + 1);
    require(near.locks[address].size() == sites.size(),
            "the quick search finds each site of " + hex(address));
  }
}

}  // namespace

void check(std::string_view input) {
  check_as(arch::x86::processor, input);
  check_as(arch::arm64::processor, input);
}

}  // namespace lockfilter::test
