#include "tests/support/hanging_fuse.hpp"

#define FUSE_USE_VERSION 31
#include <fuse3/fuse.h>
#include <sys/mount.h>

#include <array>
#include <filesystem>

#include "base/file.hpp"

namespace lockfilter::test {
namespace {

struct Served {
  Fd file;
  std::string hang_flag;
};

/// Returns the file behind the mount, once we may answer.
int wait_while_hanging() {
  const auto* served = static_cast<const Served*>(fuse_get_context()->private_data);
  while (::access(served->hang_flag.c_str(), F_OK) == 0) ::usleep(100'000);
  return served->file.get();
}

int serve(const std::string& folder, Served served) {
  fuse_operations operations{};
  operations.getattr = [](const char* path, struct stat* status, fuse_file_info*) {
    const int result = ::fstat(wait_while_hanging(), status);
    if (std::string_view(path) == "/") status->st_mode = S_IFDIR | 0755;
    return result;
  };
  operations.open = [](const char*, fuse_file_info* file) {
    file->keep_cache = 1;
    return wait_while_hanging() < 0 ? -EIO : 0;
  };
  operations.flush = [](const char*, fuse_file_info*) { return wait_while_hanging() < 0 ? -EIO : 0; };
  operations.read = [](const char*, char* bytes, size_t size, off_t offset, fuse_file_info*) {
    return static_cast<int>(::pread(wait_while_hanging(), bytes, size, offset));
  };
  std::array<const char*, 4> arguments{"fuse", "-f", "-oattr_timeout=0,entry_timeout=0", folder.c_str()};
  return fuse_main(arguments.size(), const_cast<char**>(arguments.data()), &operations, &served);
}

}  // namespace

HangingFuse::HangingFuse(const std::string& original) {
  std::filesystem::create_directory(scratch_.path("mount"));
  server_.emplace([&] {
    return serve(scratch_.path("mount"), {open_for_reading(original), scratch_.path("hang")});
  });
  if (!eventually([&] { return std::filesystem::exists(file()) || server_->has_ended(); }) ||
      server_->has_ended())
    throw std::runtime_error("cannot mount: " + server_->err());
}

HangingFuse::~HangingFuse() {
  server_.reset();
  ::umount2(scratch_.path("mount").c_str(), MNT_DETACH);
}

}  // namespace lockfilter::test
