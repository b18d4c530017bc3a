#include "base/ownership.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/errors.hpp"

namespace lockfilter {
namespace {

/// A link there stands for a file that a process has open, and only the kernel can follow it.
bool is_in_proc(const Fd& folder) {
  struct statfs filesystem {};
  return ::fstatfs(folder.get(), &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

Fd open_entry(int folder, const std::string& name, int flags) {
  return Fd{::openat(folder, name.c_str(), O_PATH | O_CLOEXEC | flags)};
}

/// What the entry links to, if it is a link that we must follow ourselves.
std::optional<std::string> link_target(const Place& place, const std::string& path) {
  const Fd entry = open_entry(place.folder.get(), place.name, O_NOFOLLOW);
  struct stat status {};
  if (::fstat(entry.get(), &status) != 0 || !S_ISLNK(status.st_mode) || is_in_proc(place.folder))
    return std::nullopt;
  if (is_stranger_to_root(status.st_uid)) {
    throw usage_error(
        formatted("cannot write {}: {} is a symbolic link of user {}", path, place.name, status.st_uid),
        "that user could point it at any file, so name the file itself");
  }
  std::array<char, PATH_MAX> target{};
  if (::readlinkat(entry.get(), "", target.data(), target.size() - 1) < 0)
    throw errno_error("cannot create {}", path);
  return target.data();
}

int unless_in_proc(int flag, const Place& place) { return is_in_proc(place.folder) ? 0 : flag; }

}  // namespace

bool is_stranger_to_root(uid_t owner) {
  const char* sudo_user = ::secure_getenv("SUDO_UID");
  return ::geteuid() == 0 && owner != 0 && parse_unsigned(sudo_user ? sudo_user : "") != owner;
}

Place find_place(const std::string& path) {
  constexpr int max_links = 40;
  Place place{Fd{AT_FDCWD}};
  std::string rest = path;
  for (int links = 0; links <= max_links;) {
    const std::size_t slash = rest.find('/');
    const bool is_last = slash == std::string::npos;
    place.name = slash == 0 ? "/" : rest.substr(0, slash);
    rest.erase(0, is_last ? rest.size() : rest.find_first_not_of('/', slash));
    if (const auto target = link_target(place, path)) {
      rest = is_last ? *target : formatted("{}/{}", *target, rest);
      place.is_link |= is_last;
      ++links;
    } else if (is_last) {
      return place;
    } else {
      Fd inner = open_entry(place.folder.get(), place.name, O_DIRECTORY | unless_in_proc(O_NOFOLLOW, place));
      if (!inner) throw errno_error("cannot create {}", path);
      place.folder = std::move(inner);
    }
  }
  throw system_error(ELOOP, "cannot create " + path);
}

Fd open_for_writing(const Place& place, const std::string& path, int flags, mode_t mode) {
  const auto check_owner = [&](const struct stat& status) {
    if (S_ISCHR(status.st_mode) || is_in_proc(place.folder) || !is_stranger_to_root(status.st_uid)) return;
    throw usage_error(formatted("cannot write {}: it belongs to user {}", path, status.st_uid),
                      "that user could read it or change it, so remove it or name another file");
  };
  // Before as well as after, since opening a FIFO waits for its reader.
  struct stat status {};
  const bool exists = ::fstatat(place.folder.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
  if (exists) check_owner(status);
  flags |=
      O_WRONLY | O_CLOEXEC | O_NOCTTY | unless_in_proc(O_NOFOLLOW, place) | (exists ? 0 : O_CREAT | O_EXCL);
  Fd file{::openat(place.folder.get(), place.name.c_str(), flags & ~O_TRUNC, mode)};
  if (!file || ::fstat(file.get(), &status) != 0) throw errno_error("cannot create {}", path);
  if (exists) check_owner(status);
  if ((flags & O_TRUNC) != 0 && S_ISREG(status.st_mode) && ::ftruncate(file.get(), 0) != 0)
    throw errno_error("cannot create {}", path);
  return file;
}

Fd open_private_output(const Place& place, const std::string& path) {
  Fd file = open_for_writing(place, path, 0, S_IRUSR | S_IWUSR);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) throw errno_error("cannot create {}", path);
  if (!S_ISREG(status.st_mode)) return file;
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && ::fchmod(file.get(), status.st_mode & S_IRWXU) != 0) {
    const int code = errno;
    throw system_error(code, formatted("cannot keep others from reading {}", path),
                       "name another file, or redirect standard output");
  }
  if (::ftruncate(file.get(), 0) != 0) throw errno_error("cannot create {}", path);
  return file;
}

}  // namespace lockfilter
