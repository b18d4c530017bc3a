#include "profile/unwind/build_id_cache.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <pwd.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/errors.hpp"

namespace lockfilter::unwind {
namespace {

namespace fs = std::filesystem;

/// Under "sudo -E", $HOME is somebody else's, and no place for root's files.
fs::path own_home() {
  const char* home = std::getenv("HOME");
  struct stat folder {};
  if (home && ::stat(home, &folder) == 0 && folder.st_uid == ::geteuid()) return home;
  // Not getpwuid, which would load the machine's NSS modules into the static binary.
  const std::unique_ptr<FILE, int (*)(FILE*)> users(std::fopen("/etc/passwd", "re"), std::fclose);
  while (const passwd* user = users ? ::fgetpwent(users.get()) : nullptr) {
    if (user->pw_uid == ::geteuid()) return user->pw_dir;
  }
  return "/";
}

std::string hex_digits(std::string_view bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += formatted("{:02x}", byte);
  return digits;
}

void create_folder(const fs::path& folder) {
  std::error_code code;
  fs::create_directories(folder, code);
  if (code) throw system_error(code.value(), "cannot create " + folder.string());
}

void copy_contents(const BinaryFile& binary, int copy) {
  if (::ioctl(copy, FICLONE, binary.fd()) == 0) return;
  for (off_t offset = 0; static_cast<std::uint64_t>(offset) < binary.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::sendfile(copy, binary.fd(), &offset, binary.size() - offset));
    if (count < 0) throw errno_error("cannot copy it");
    if (count == 0) return;
  }
}

/// Nobody sees a partial copy under `path`.
void copy_into_place(const BinaryFile& binary, const fs::path& path) {
  std::string temporary = path.string() + ".XXXXXX";
  const Fd copy{::mkostemp(temporary.data(), O_CLOEXEC)};
  if (!copy) throw errno_error("cannot create {}", path.string());
  try {
    copy_contents(binary, copy.get());
    if (binary.overwritten()) throw Error(ErrorKind::failure, "it has been overwritten");
    if (::rename(temporary.c_str(), path.c_str()) != 0) throw errno_error("cannot create {}", path.string());
  } catch (const Error&) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

std::string build_id_path(std::string_view build_id) {
  return formatted(".build-id/{}/{}", hex_digits(build_id.substr(0, 1)), hex_digits(build_id.substr(1)));
}

fs::path cache_entry(std::string_view build_id) { return own_home() / ".debug" / build_id_path(build_id); }

std::uint64_t add_to_cache(const BinaryFile& file, const std::string& path) {
  constexpr std::uint64_t largest_file = 256 << 20;
  const char* name = path == "[vdso]" ? "vdso" : "elf";
  const std::string& build_id = file.layout().build_id;
  const fs::path root = own_home() / ".debug", link = root / build_id_path(build_id);
  if (::access((link / name).c_str(), F_OK) == 0) return 0;
  if (file.size() > largest_file)
    throw Error(ErrorKind::failure, formatted("it is larger than the limit of {} MiB", largest_file >> 20));

  const fs::path folder = fs::path(path).lexically_normal().relative_path() / hex_digits(build_id);
  create_folder(root / folder);
  copy_into_place(file, root / folder / name);

  create_folder(link.parent_path());
  ::unlink(link.c_str());  // It may lead nowhere.
  if (::symlink(("../.." / folder).c_str(), link.c_str()) != 0 && errno != EEXIST) {
    throw errno_error("cannot create {}", link.string());
  }
  return file.size();
}

}  // namespace lockfilter::unwind
