// A filter's text, through the parser and the compiler.
#include "tests/fuzz/fuzzer.hpp"
#include "tests/offline/tiny_kernel.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  static const TinyKernel files;
  static const Kernel kernel = files.open();

  const std::string canonical = canonical_text(input);
  require(printable(canonical) == canonical, "canonical text is printable: " + canonical);
  try {
    require(canonical_text(canonical) == canonical, "canonical text is left alone: " + canonical);
  } catch (const Error& error) {
    require(false, formatted("canonical text parses: {}: {}", canonical, error.what()));
  }
  require(!compile(input, kernel).dump().empty(), "a program has entries");
}

}  // namespace lockfilter::test
