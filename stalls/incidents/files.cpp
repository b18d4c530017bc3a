#include "stalls/incidents/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "stalls/incidents/floods.hpp"

namespace lockfilter::stalls::incidents {
namespace {

/// Nothing for a copy that somebody has made to keep.
std::optional<IdParts> parse_file_name(const std::string& name) {
  constexpr std::string_view extension = ".json";
  return name.ends_with(extension) ? parse_id(name.substr(0, name.size() - extension.size())) : std::nullopt;
}

/// A run locks the byte of the folder that has its number. That leaves nothing behind when it is killed.
struct flock byte_of(std::uint64_t run, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(run), .l_len = 1};
}

bool goes_on(const Fd& folder, std::uint64_t run) {
  struct flock lock = byte_of(run, F_WRLCK);
  return ::fcntl(folder.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::chrono::nanoseconds time_of(const struct stat& file) {
  return std::chrono::seconds{file.st_mtim.tv_sec} + std::chrono::nanoseconds{file.st_mtim.tv_nsec};
}

/// The files' times are their order, so they must not follow a clock that steps back.
void date_after(const Fd& folder, const std::string& name, std::chrono::nanoseconds latest) {
  struct stat status {};
  if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || time_of(status) > latest)
    return;
  const std::chrono::nanoseconds time = latest + std::chrono::microseconds{1};
  constexpr std::chrono::seconds second{1};
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time / second, (time % second).count()}};
  ::utimensat(folder.get(), name.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

std::string draft_name(const std::string& name) { return formatted(".{}.tmp", name); }

/// A draft is locked while it is written, so one that is not is left from a run that was killed.
void remove_if_abandoned_draft(const Fd& folder, const std::string& name) {
  const std::size_t added = draft_name("").size();
  if (name.size() <= added) return;
  const std::string meant = name.substr(1, name.size() - added);
  if (draft_name(meant) != name || !parse_file_name(meant)) return;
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
  if (!file) throw errno_error("cannot write {}", path);
  try {
    ::flock(file.get(), LOCK_EX | LOCK_NB);
    ::fchmod(file.get(), mode);
    write_all(file.get(), text, path);
    if ((durability == Durability::on_disk && ::fsync(file.get()) != 0) ||
        ::renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0)
      throw errno_error("cannot write {}", path);
  } catch (const Error&) {
    ::unlinkat(folder.get(), draft.c_str(), 0);
    throw;
  }
  if (durability == Durability::on_disk) ::fsync(folder.get());
}

}  // namespace

bool is_on_shared_file_system(const Fd& folder) {
  constexpr std::uint32_t gfs2 = 0x01161970, lustre = 0x0bd00bd0, gpfs = 0x47504653;
  constexpr auto shared = std::to_array<std::uint32_t>(
      {NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, FUSE_SUPER_MAGIC, V9FS_MAGIC,
       AFS_SUPER_MAGIC, AFS_FS_MAGIC, OCFS2_SUPER_MAGIC, gfs2, lustre, gpfs});
  struct statfs system {};
  return ::fstatfs(folder.get(), &system) == 0 &&
         std::ranges::count(shared, static_cast<std::uint32_t>(system.f_type)) > 0;
}

struct Folder::File {
  std::string name;
  IdParts id;
  std::chrono::nanoseconds written;
  std::uint64_t bytes = 0;
};

Folder::Folder(std::string path, std::uint64_t max_bytes, bool (*is_shared)(const Fd&))
    : path_(std::move(path)), max_bytes_(max_bytes), is_shared_(is_shared) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

Fd Folder::open() const {
  Place place = find_place(path_);
  if (place.name.empty()) place.name = ".";
  if (::mkdirat(place.folder.get(), place.name.c_str(), 0700) != 0 && errno != EEXIST)
    throw errno_error("cannot create {}", path_);
  Fd folder{
      ::openat(place.folder.get(), place.name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!folder || ::fstat(folder.get(), &status) != 0) throw errno_error("cannot keep incidents in {}", path_);
  if (is_stranger_to_root(status.st_uid)) {
    throw usage_error(formatted("cannot keep incidents in {}: it belongs to user {}", path_, status.st_uid),
                      "that user could replace them, so name a folder of root's");
  }
  return folder;
}

void Folder::prepare() {
  const std::scoped_lock lock(mutex_);
  const Fd folder = open();
  if (::faccessat(folder.get(), ".", W_OK, AT_EACCESS) != 0)
    throw errno_error("cannot keep incidents in {}", path_);
  make_room(folder, list(folder), 0);
}

void Folder::save(const std::string& id, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  // Each time, since the folder may have been replaced.
  Fd folder = open();
  run_ = parse_id(id).value_or(IdParts{}).run;
  host_ = heading_of(text).host;
  struct flock claim = byte_of(*run_, F_RDLCK);
  ::fcntl(folder.get(), F_OFD_SETLK, &claim);
  claim_ = std::move(folder);

  const std::string name = id + ".json";
  std::vector<File> others = list(claim_);
  const std::chrono::nanoseconds latest = others.empty() ? std::chrono::nanoseconds{} : others.back().written;
  const bool is_update = std::erase_if(others, [&](const File& file) { return file.name == name; }) > 0;
  const std::uint64_t told = is_update ? heading_at(claim_, name).removed_before : 0;
  constexpr std::size_t digits_of_a_count = 20;
  make_room(claim_, others, text.size() + digits_of_a_count);

  replace_file(claim_, name, "an incident in " + path_, with_removed_before(text, told + untold_removals_),
               0600, Durability::on_disk);
  untold_removals_ = 0;
  headings_.erase(name);
  date_after(claim_, name, latest);
}

std::vector<Folder::File> Folder::list(const Fd& folder) {
  struct Closer {
    void operator()(DIR* listing) const { ::closedir(listing); }
  };
  const std::unique_ptr<DIR, Closer> listing{::fdopendir(::openat(folder.get(), ".", O_RDONLY | O_CLOEXEC))};
  if (!listing) throw errno_error("cannot list {}", path_);
  std::vector<File> files;
  std::map<std::uint64_t, bool> is_anothers;  // By run.
  // A lock on a folder is not seen by other machines. Elsewhere a host's name says nothing, as each container
  // has a new one.
  const bool goes_by_host = is_shared_(folder);
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string name = entry->d_name;
    remove_if_abandoned_draft(folder, name);
    const std::optional<IdParts> id = parse_file_name(name);
    struct stat status {};
    if (!id || ::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_uid != ::geteuid())
      continue;
    if (!is_anothers.contains(id->run)) {
      is_anothers[id->run] = id->run != run_ && (goes_on(folder, id->run) ||
                                                 (goes_by_host && heading_at(folder, name).host != host_));
    }
    if (!is_anothers[id->run])
      files.push_back({name, *id, time_of(status), static_cast<std::uint64_t>(status.st_size)});
  }
  std::ranges::sort(files, {}, [](const File& file) { return std::pair(file.written, file.id.number); });
  return files;
}

const Heading& Folder::heading_at(const Fd& folder, const std::string& name) {
  const auto [entry, is_new] = headings_.try_emplace(name);
  if (!is_new) return entry->second;
  const Fd file{::openat(folder.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  if (file)
    entry->second = heading_of(read_at_most(file.get(), Heading::max_bytes, formatted("{}/{}", path_, name)));
  return entry->second;
}

void Folder::make_room(const Fd& folder, const std::vector<File>& files, std::uint64_t bytes) {
  // Others remove files too.
  if (headings_.size() > 2 * files.size()) headings_.clear();
  const std::uint64_t room = max_bytes_ - std::min(bytes, max_bytes_);
  std::uint64_t used = 0;
  for (const File& file : files) used += file.bytes;
  if (used <= room) return;

  std::vector<Stored> stored;
  stored.reserve(files.size());
  for (const File& file : files) {
    const Heading& heading = heading_at(folder, file.name);
    stored.push_back({file.id, heading.started, heading.duration_ns, file.bytes,
                      heading.is_ongoing && file.id.run == run_});
  }
  for (const std::size_t index : to_remove(stored, room)) {
    const std::string& name = files[index].name;
    if (::unlinkat(folder.get(), name.c_str(), 0) != 0) continue;
    ++removed_;
    // Its own count is handed on, so that the counts in the folder add up to all that it has lost.
    untold_removals_ += 1 + headings_[name].removed_before;
    headings_.erase(name);
  }
}

Place MetricsFile::prepare() {
  Place place = find_place(path_);
  struct stat status {};
  if (place.name.empty() ||
      (::fstatat(place.folder.get(), place.name.c_str(), &status, 0) == 0 && !S_ISREG(status.st_mode)))
    throw usage_error(formatted("cannot write {}: it is no regular file", path_),
                      "name one such as lockfilter.prom");
  if (!lock_) {
    Fd lock{::openat(place.folder.get(), formatted(".{}.lock", place.name).c_str(),
                     O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)};
    if (!lock && errno != ENOSPC) throw errno_error("cannot write {}", path_);
    if (lock && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw usage_error(formatted("another lockfilter watch writes {}", path_),
                        "stop that one, or name another file");
    lock_ = std::move(lock);
  }
  return place;
}

void MetricsFile::save(std::string_view text) {
  const Place place = prepare();
  replace_file(place.folder, place.name, path_, text, 0644, Durability::until_reboot);
}

}  // namespace lockfilter::stalls::incidents
