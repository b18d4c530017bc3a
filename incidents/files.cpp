#include "incidents/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/chrono.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/file.hpp"
#include "base/system_error.hpp"

namespace lockfilter::incidents {
namespace {

/// A copy that somebody has made to keep does not match.
bool is_name_of_incident(const std::string& name) {
  const auto repeated = [](std::string_view pattern, int count) {
    return join(std::vector(count, pattern), "");
  };
  static const std::string pattern =
      concat("lockfilter-", repeated("[0-9]", 8), "T", repeated("[0-9]", 6), ".", repeated("[0-9]", 3), "Z-",
             repeated("[0-9a-f]", 12), "-+([0-9]).json");
  return ::fnmatch(pattern.c_str(), name.c_str(), FNM_EXTMATCH) == 0;
}

std::string draft_name(const std::string& name) { return concat(".", name, ".tmp"); }

/// A draft is locked while it is written, so one that is not is left from a run that was killed.
void remove_if_abandoned_draft(const Fd& folder, const std::string& name) {
  const std::size_t added = draft_name("").size();
  if (name.size() <= added) return;
  const std::string meant = name.substr(1, name.size() - added);
  if (draft_name(meant) != name || !is_name_of_incident(meant)) return;
  const Fd draft{::openat(folder.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  if (draft && ::flock(draft.get(), LOCK_EX | LOCK_NB) == 0) ::unlinkat(folder.get(), name.c_str(), 0);
}

enum class Durability { until_reboot, on_disk };

/// `path` is for errors.
void replace_file(const Fd& folder, const std::string& name, const std::string& path, std::string_view text,
                  mode_t mode, Durability durability) {
  const std::string draft = draft_name(name);
  ::unlinkat(folder.get(), draft.c_str(), 0);
  const Fd file{::openat(folder.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
  if (!file) throw errno_error("cannot write ", path);
  try {
    ::flock(file.get(), LOCK_EX | LOCK_NB);
    ::fchmod(file.get(), mode);
    write_all(file.get(), text, path);
    if ((durability == Durability::on_disk && ::fsync(file.get()) != 0) ||
        ::renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0)
      throw errno_error("cannot write ", path);
  } catch (const Error&) {
    ::unlinkat(folder.get(), draft.c_str(), 0);
    throw;
  }
  if (durability == Durability::on_disk) ::fsync(folder.get());
}

}  // namespace

std::string rfc_3339(WallTime time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(whole.time_since_epoch().count()),
                     (time - whole) / std::chrono::milliseconds{1});
}

std::string id_of(WallTime started, std::uint64_t run, std::uint64_t number) {
  std::string time = rfc_3339(started);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("lockfilter-{}-{:012x}-{}", time, run % (1ULL << 48), number);
}

Folder::Folder(std::string path, std::uint64_t most_bytes) : path_(std::move(path)), most_bytes_(most_bytes) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

Fd Folder::open() const {
  Place place = find_place(path_);
  if (place.name.empty()) place.name = ".";
  if (::mkdirat(place.folder.get(), place.name.c_str(), 0700) != 0 && errno != EEXIST)
    throw errno_error("cannot create ", path_);
  Fd folder{
      ::openat(place.folder.get(), place.name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!folder || ::fstat(folder.get(), &status) != 0) throw errno_error("cannot keep incidents in ", path_);
  if (is_stranger_to_root(status.st_uid)) {
    throw Error(ErrorKind::usage,
                concat("cannot keep incidents in ", path_, ": it belongs to user ", status.st_uid),
                "that user could replace them, so name a folder of root's");
  }
  return folder;
}

void Folder::prepare() const {
  const Fd folder = open();
  if (::faccessat(folder.get(), ".", W_OK, AT_EACCESS) != 0)
    throw errno_error("cannot keep incidents in ", path_);
  make_room(folder, "", 0);
}

void Folder::save(const std::string& id, std::string_view text) const {
  const Fd folder = open();
  const std::string name = id + ".json";
  make_room(folder, name, text.size());
  replace_file(folder, name, "an incident in " + path_, text, 0600, Durability::on_disk);
}

void Folder::make_room(const Fd& folder, const std::string& for_name, std::uint64_t bytes) const {
  struct Closer {
    void operator()(DIR* listing) const { ::closedir(listing); }
  };
  const std::unique_ptr<DIR, Closer> listing{::fdopendir(::openat(folder.get(), ".", O_RDONLY | O_CLOEXEC))};
  if (!listing) throw errno_error("cannot list ", path_);
  std::vector<std::tuple<std::time_t, long, std::string, std::uint64_t>> files;
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string name = entry->d_name;
    remove_if_abandoned_draft(folder, name);
    struct stat status {};
    if (name == for_name || !is_name_of_incident(name) ||
        ::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_uid != ::geteuid())
      continue;
    files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, name, status.st_size);
    bytes += status.st_size;
  }
  std::ranges::sort(files);
  for (const auto& [seconds, nanoseconds, name, size] : files) {
    if (bytes <= most_bytes_) break;
    ::unlinkat(folder.get(), name.c_str(), 0);
    bytes -= size;
  }
}

Place MetricsFile::prepare() {
  Place place = find_place(path_);
  struct stat status {};
  if (place.name.empty() ||
      (::fstatat(place.folder.get(), place.name.c_str(), &status, 0) == 0 && !S_ISREG(status.st_mode)))
    throw Error(ErrorKind::usage, concat("cannot write ", path_, ": it is no regular file"),
                "name one such as lockfilter.prom");
  if (!lock_) {
    Fd lock{::openat(place.folder.get(), concat(".", place.name, ".lock").c_str(),
                     O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)};
    if (!lock && errno != ENOSPC) throw errno_error("cannot write ", path_);
    if (lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw Error(ErrorKind::usage, concat("another lockfilter watch writes ", path_),
                  "stop that one, or name another file");
    lock_ = std::move(lock);
  }
  return place;
}

void MetricsFile::save(std::string_view text) {
  const Place place = prepare();
  replace_file(place.folder, place.name, path_, text, 0644, Durability::until_reboot);
}

}  // namespace lockfilter::incidents
