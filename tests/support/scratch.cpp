#include "tests/support/scratch.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/errors.hpp"

namespace lockfilter::test {

Scratch::Scratch() : folder_(std::filesystem::temp_directory_path() / "lockfilter-test.XXXXXX") {
  if (::mkdtemp(folder_.data()) == nullptr) throw errno_error("cannot create {}", folder_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::path(std::string_view name) const { return formatted("{}/{}", folder_, name); }

std::string Scratch::write(std::string_view name, std::string_view content) const {
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

}  // namespace lockfilter::test
