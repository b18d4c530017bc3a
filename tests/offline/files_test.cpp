// A kernel's files as people really save them, and as they go wrong.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kallsyms/symbol_file.hpp"
#include "tests/offline/tiny_kernel.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

constexpr std::uint64_t kaslr = 0x1a00'0000;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

class Files : public testing::Test {
 protected:
  std::string listing(const std::string& kallsyms) const {
    std::string text;
    for (const Lock& lock : Kernel::from_files({write(kallsyms), tiny.btf, tiny.vmlinux}).locks().locks) {
      text += formatted("{} {} {}\n", lock.name, hex(*lock.address), lock.evidence);
    }
    return text;
  }
  std::string write(const std::string& content) const { return tiny.scratch.write("given", content); }
  static std::string refusal(const KernelFiles& files) {
    return refusal_of([&] { Kernel::from_files(files).locks(); });
  }

  TinyKernel tiny;
  std::string clean = tiny.kallsyms(kaslr);
};

TEST_F(Files, KaslrMovesTheAddressesAndKeepsTheEvidence) {
  const Lock linked = tiny.open().locks("plain").locks.at(0);
  EXPECT_THAT(listing(clean), Says(formatted("plain {} call-site", hex(*linked.address + kaslr))));
}

TEST_F(Files, EveryWayToSaveKallsymsReadsTheSame) {
  std::string upper_case = clean, utf16 = "\xff\xfe";
  for (const std::string_view line : split(upper_case, '\n')) {
    char* digits = upper_case.data() + (line.data() - upper_case.data());
    std::transform(digits, digits + 16, digits, ::toupper);
  }
  for (const char c : replaced(clean, "\n", "\r\n")) utf16 += formatted("{}{}", c, '\0');
  auto lines = split(clean, '\n');
  std::ranges::reverse(lines);

  const std::string expected = listing(clean);
  for (const std::string& variant :
       {replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"), replaced(clean, "\n", " \n\n  "),
        replaced(clean, " ", "\t"), "\xef\xbb\xbf" + clean, upper_case, utf16, join(lines, "\n"),
        "# host7\n         w weak\n" + clean}) {
    EXPECT_EQ(listing(variant), expected) << variant.substr(0, 60);
  }
}

TEST_F(Files, NamesakesAreToldApartByModuleOrAddress) {
  const Kernel kernel = Kernel::from_files({write(clean + "ffffffffc0000000 d a_mutex\t[one]\n"
                                                          "ffffffffc0000020 d a_mutex\t[one]\n"
                                                          "ffffffffc0001000 d a_mutex\t[two]\n")});
  EXPECT_THAT(refusal_of([&] { compile("lock_held(a_mutex)", kernel); }),
              Says("3 variables", "0xffffffffc0000020 in one", "0xffffffffc0001000 in two"));
  EXPECT_EQ(compile("lock_held(two:a_mutex)", kernel).locks().at(0).address, 0xffff'ffff'c000'1000);
  std::vector<std::string> names;
  for (const Lock& lock : kernel.locks("a_mutex").locks) names.push_back(lock.name);
  EXPECT_THAT(names, testing::ElementsAre("two:a_mutex", "0xffffffffc0000000", "0xffffffffc0000020"));
}

TEST_F(Files, TruncatedAndForeignOnesNameTheirFault) {
  const std::string image = read_file(tiny.vmlinux), types = read_file(tiny.btf);
  EXPECT_THAT(refusal({write("")}), Says("exit 2", "lists no symbols"));
  EXPECT_THAT(refusal({write(clean.substr(0, clean.find(" T chooses") - 4))}),
              Says("exit 2", "line ", "truncated"));
  EXPECT_THAT(refusal({write(clean.substr(0, clean.find('\n', clean.find("takes_plain"))))}),
              Says("truncated", "takes_plain"));
  EXPECT_THAT(refusal({write("root:x:0:0\n")}), Says("line 1", "not ADDRESS TYPE NAME"));
  EXPECT_THAT(refusal({write(
                  "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n")}),
              Says("Debian's placeholder"));
  EXPECT_THAT(refusal({write("0000000000000000 T _stext\n0000000000000000 T _etext\n")}),
              Says("exit 3", "CAP_SYSLOG"));
  EXPECT_THAT(refusal({tiny.vmlinux}), Says("--vmlinux"));
  EXPECT_THAT(refusal({tiny.scratch.path("absent")}), Says("cannot open", "absent"));
  EXPECT_THAT(refusal({.btf = write(types.substr(0, types.size() / 2))}),
              Says("exit 2", "truncated or damaged BTF"));
  EXPECT_THAT(refusal({.btf = write(clean)}), Says("is not BTF"));
  EXPECT_THAT(refusal({.btf = tiny.btf}), Says("add --kallsyms or --vmlinux"));
  EXPECT_THAT(refusal({.vmlinux = write(image.substr(0, image.size() / 2))}), Says("exit 2", "is truncated"));
  EXPECT_THAT(refusal({.vmlinux = write("MZ compressed")}), Says("not an ELF file", "uncompressed"));
  EXPECT_THAT(refusal({.vmlinux = "/bin/true"}), Says("not a Linux kernel"));
  EXPECT_THAT(refusal({write(clean + "ffffffff9b001001 T patched_in\n"), "", tiny.vmlinux}),
              Says("another kernel", "patched_in"));
}

TEST_F(Files, AnotherKernelsSystemMapIsRefused) {
  EXPECT_THAT(refusal_of([&] { Kernel::running(write(clean)); }), Says("exit 2", "from another kernel"));
  EXPECT_THAT(refusal_of([&] { Kernel::running(tiny.vmlinux); }), Says("exit 2", "from another kernel"));
}

TEST_F(Files, NeedNoPrivilege) {
  std::filesystem::permissions(tiny.scratch.path(), std::filesystem::perms::all);
  const std::string image = tiny.scratch.write("vmlinux", read_file(tiny.vmlinux));
  Process nobody([&] {
    if (::setgid(65534) != 0 || ::setuid(65534) != 0) return 1;
    std::cout << compile("lock_held(plain)", Kernel::from_files({.vmlinux = image})).locks().at(0).detail
              << std::flush;
    return 0;
  });
  EXPECT_EQ(nobody.wait().out, "takes_plain calls mutex_lock");
}

}  // namespace
}  // namespace lockfilter::test
