#include "tests/support/disk.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

constexpr int disk_mebibytes = 320;  // XFS takes no less than 300.

}  // namespace

Disk::Disk(const std::string& type, int delay_ms, const std::string& mount_options) {
  static int count = 0;
  name_ = formatted("disk{}-{}", ::getpid(), count++);
  // The file systems ask for that checksum by name, which is no dependency.
  for (const char* module : {"loop", "dm-delay", "crc32c_generic", type.c_str()}) load_module(module);

  const std::string script = R"script(set -e
    truncate -s "$2M" "$0/image"
    case $1 in
      ext4) mkfs.ext4 -q -E lazy_itable_init=1,lazy_journal_init=1,nodiscard,assume_storage_prezeroed=1 "$0/image" ;;
      btrfs) mkfs.btrfs -q -K "$0/image" ;;
      xfs) mkfs.xfs -q "$0/image" ;;
    esac >&2
    mkdir "$0/disk"
    losetup --find --show "$0/image")script";
  loop_ = trim(must_run({"sh", "-c", script, scratch_.path(), type, std::to_string(disk_mebibytes)}));
  must_run({"dmsetup", "--noudevsync", "create", name_, "--table", table(0)});
  device_ =
      formatted("dm-{}", trim(must_run({"dmsetup", "info", "-c", "--noheadings", "-o", "minor", name_})));
  // Or ext4lazyinit would take s_umount and read the disk, at a random time in the first seconds.
  const std::string quiet = type == "ext4" ? ",noinit_itable,no_prefetch_block_bitmaps" : "";
  must_run({"mount", "-t", type, "-o", mount_options + quiet, "/dev/" + device_, path()});
  if (delay_ms > 0) set_delay(delay_ms);
}

Disk::~Disk() {  // NOLINT(*exception-escape)
  run({"sh", "-c", R"(dmsetup reload $0 --table "$3"; dmsetup --noudevsync resume --nolockfs $0
                      umount "$1"; dmsetup --noudevsync remove --deferred $0; losetup -d $2)",
       name_, path(), loop_, table(0)});
}

std::string Disk::table(int delay_ms) const {
  const std::string range = formatted("0 {}", disk_mebibytes * 2048);
  return delay_ms == 0 ? formatted("{} linear {} 0", range, loop_)
                       : formatted("{} delay {} 0 {}", range, loop_, delay_ms);
}

void Disk::set_delay(int delay_ms) const {
  must_run({"dmsetup", "reload", name_, "--table", table(delay_ms)});
  resume();
}

void Disk::suspend() const { must_run({"dmsetup", "--noudevsync", "suspend", "--nolockfs", name_}); }

void Disk::resume() const { must_run({"dmsetup", "--noudevsync", "resume", "--nolockfs", name_}); }

}  // namespace lockfilter::test
