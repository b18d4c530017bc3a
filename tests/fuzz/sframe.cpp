// An .sframe section. Once it is accepted, no lookup may fail.
#include "profile/unwind/sframe.hpp"

#include "tests/fuzz/fuzzer.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  constexpr std::uint64_t section = 0x3000;
  const unwind::SFrame table(std::string(input), section);
  try {
    for (std::uint64_t address = 0; address < section + input.size(); address += 7) {
      const auto rule = table.rule_at(address);
      require(!rule || (rule->cfa.base < unwind::reg::count && rule->pc.base <= unwind::reg::cfa &&
                        rule->fp.base <= unwind::reg::cfa),
              "a rule names registers that exist");
    }
  } catch (const Error& error) {
    require(false, error.what());
  }
}

}  // namespace lockfilter::test
