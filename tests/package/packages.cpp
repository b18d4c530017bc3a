#include "tests/package/packages.hpp"

#include <stdexcept>

#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

std::string unpacked(Words command) {
  static const Scratch scratch;
  command.push_back(scratch.path());
  const Outcome outcome = run(command);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return scratch.path();
}

}  // namespace

const std::string& deb_prefix() {
  static const std::string prefix = unpacked({"dpkg-deb", "--extract", deb_path}) + "usr";
  return prefix;
}

const std::string& tarball_prefix() {
  static const std::string prefix = unpacked({"tar", "-xf", tarball_path, "-C"}) + tarball_name;
  return prefix;
}

Outcome script(const std::string& text, const Words& arguments) {
  const Scratch scratch;
  Words command{"env", "-C", scratch.path(), "HOME=" + scratch.path(), "bash", "-e", "-c", text, "script"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return run(command);
}

}  // namespace lockfilter::test
