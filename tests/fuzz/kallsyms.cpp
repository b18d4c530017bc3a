// A list of symbols, for the code and types of the tiny kernel.
#include "tests/fuzz/fuzzer.hpp"
#include "tests/offline/tiny_kernel.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  static const TinyKernel files;
  const std::string kallsyms = as_file(input);
  for (const std::string& vmlinux : {std::string(), files.vmlinux}) {
    const Kernel kernel = Kernel::from_files({kallsyms, files.btf, vmlinux});
    const LockList list = kernel.locks();
    for (const Lock& lock : list.locks) {
      try {
        const Program program = compile(formatted("lock_held({})", lock.name), kernel);
        require(program.locks().at(0).address == lock.address, "a listed name means that lock: " + lock.name);
      } catch (const Error& error) {
        require(error.kind() == ErrorKind::unsupported,
                formatted("a listed name resolves: {}: {}", lock.name, error.what()));
      }
    }
  }
}

}  // namespace lockfilter::test
