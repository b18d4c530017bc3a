// Waits for a folio, a buffer or a block device.
#include <set>

#include "stalls/kinds/wait_queues.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class StorageFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override { return sleeper.is_blocked(); }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const WaitQueues::Entry entry = queues_.entry_of(sleeper);
    if (const Address folio = queues_.folio_of(sleeper)) return wait_for_folio(folio, entry, sleeper);
    if (entry.wake_function == "wake_bit_function") {
      const Address key = structs_.container_of(entry.address, "wait_bit_queue_entry", "wq_entry");
      const Address buffer = structs_.container_of(structs_.read(key, "wait_bit_queue_entry", "key.flags"),
                                                   "buffer_head", "b_state");
      const Address device = structs_.read(buffer, "buffer_head", "b_bdev");
      if (is_block_device(device) && structs_.read(buffer, "buffer_head", "b_this_page") != 0) {
        Wait wait = wait_for_disk(device, sleeper, buffer);
        const std::string text = "a buffer of " + wait.what.text;
        wait.what = {"buffer", wait.cause_object, text, "has locked " + text, {}, wait.what.text};
        wait.clues = Clues{.held = buffer, .holders = 1, .needs_blocked_task = true};
        return wait;
      }
    }
    const Address device = sleeper.activity.cause == Cause::disk ? device_of(sleeper) : 0;
    return device != 0 ? std::optional(wait_for_disk(device, sleeper, 0)) : std::nullopt;
  }

 private:
  bool is_block_device(Address device) const {
    const Address disk = structs_.read(device, "block_device", "bd_disk");
    return disk != 0 &&
           structs_.read(structs_.read(disk, "gendisk", "part0"), "block_device", "bd_disk") == disk &&
           structs_.read(device, "block_device", "bd_queue") == structs_.read(disk, "gendisk", "queue");
  }

  /// The device of the file in its system call. Failing that, the only device that its stack leads to.
  Address device_of(const Sleeper& sleeper) const {
    const lf_cause_objects& objects = sleeper.view.stack.objects;
    if (!sleeper.activity.cause_object.empty()) {
      return objects.disk != 0 ? structs_.read(objects.disk, "gendisk", "part0")
                               : structs_.read(objects.super_block, "super_block", "s_bdev");
    }
    std::map<Address, Address> by_disk;
    for (const Address word : std::set<Address>(sleeper.words.begin(), sleeper.words.end())) {
      if (lf_may_be_static_address(word)) continue;
      const Address disk = structs_.read(word, "request_queue", "disk");
      const Address whole =
          structs_.read(disk, "gendisk", "queue") == word ? structs_.read(disk, "gendisk", "part0") : 0;
      for (const Address device : {word, structs_.read(word, "bio", "bi_bdev"), whole}) {
        if (is_block_device(device))
          by_disk.emplace(structs_.read(device, "block_device", "bd_disk"), device);
      }
    }
    return by_disk.size() == 1 ? by_disk.begin()->second : 0;
  }

  bool is_suspended(Address device) const {
    constexpr Address dmf_suspended = 1 << 1;
    const Address disk = structs_.read(device, "block_device", "bd_disk"),
                  mapped = structs_.read(disk, "gendisk", "private_data");
    const auto dm = table_.names.disk_at(disk).starts_with("dm-")
                        ? table_.structs_of("dm_mod", "mapped_device")
                        : std::nullopt;
    return dm && dm->read(mapped, "mapped_device", "disk") == disk &&
           (dm->read(mapped, "mapped_device", "flags") & dmf_suspended) != 0;
  }

  /// The io.max that holds back a bio for `subject`, which is a buffer or a folio's mapping. It may be
  /// another cgroup's than the sleeper's own.
  Limit limit_behind(Address device, Address subject) {
    const Address disk = structs_.read(device, "block_device", "bd_disk");
    const auto [queues, is_new] = throttled_.try_emplace(disk);
    if (is_new) queues->second = table_.names.limits().queues_of(disk);
    const auto is_for_it = [&](Address bio) {
      const Address page = structs_.read(structs_.read(bio, "bio", "bi_io_vec"), "bio_vec", "bv_page");
      return structs_.read(bio, "bio", "bi_private") == subject ||
             structs_.read(page, "folio", "mapping") == subject;
    };
    for (const kernel::Limits::Queue& queue : queues->second) {
      if (subject != 0 && std::ranges::any_of(queue.bios, is_for_it))
        return table_.names.limits().io_max(queue.throttle, queue.direction);
    }
    return {};
  }

  Wait wait_for_disk(Address device, const Sleeper& sleeper, Address subject) {
    const std::string name = table_.names.block_device_at(device);
    const bool is_own_limit =
        sleeper.activity.cause == Cause::io_limit && sleeper.activity.limit.may_apply_to(name);
    return {.what = {"disk", name,
                     formatted("the disk {}{}", printable(name),
                               is_suspended(device) ? ", which is suspended" : "")},
            .cause = Cause::disk,
            .cause_object = name,
            .limit = is_own_limit ? sleeper.activity.limit : limit_behind(device, subject)};
  }

  Wait wait_for_folio(Address folio, const WaitQueues::Entry& entry, const Sleeper& sleeper) {
    // The mapping of anonymous memory has low bits set.
    const Address mapping = structs_.read(folio, "folio", "mapping");
    const Address inode =
        mapping % sizeof(Address) == 0 ? structs_.read(mapping, "address_space", "host") : 0;
    const std::string path = table_.names.name_of("struct inode", inode, structs_).text;
    Address device = structs_.read(structs_.read(inode, "inode", "i_sb"), "super_block", "s_bdev");
    if (device == 0 && inode != 0) device = structs_.container_of(inode, "bdev_inode", "vfs_inode");

    Wait wait =
        is_block_device(device)
            ? wait_for_disk(device, sleeper, mapping)
            : Wait{.cause = sleeper.activity.cause,
                   .cause_object = sleeper.activity.cause_object,
                   .limit = sleeper.activity.cause == Cause::io_limit ? sleeper.activity.limit : Limit{}};
    const std::string text =
        formatted("a folio{}{}", path.empty() || path == wait.cause_object ? "" : " of " + printable(path),
                  wait.what.text.empty() ? "" : " on " + wait.what.text);
    wait.what = {"folio", path, text, "has locked " + text, {}, wait.what.text};
    // PG_locked is the first bit. The other that is waited for is that of writeback, which no task holds.
    if (structs_.read<int>(structs_.container_of(entry.address, "wait_page_queue", "wait"), "wait_page_queue",
                           "bit_nr") == 0)
      wait.clues = Clues{.held = folio, .holders = 1, .needs_blocked_task = true};
    return wait;
  }

  WaitQueues queues_{table_};
  std::map<Address, std::vector<kernel::Limits::Queue>> throttled_;  ///< By disk.
};

}  // namespace

const WaitKind storage_kind{
    {"waits for folios, buffers and disks",
     wait_queue_members +
         "wait_bit_queue_entry.wq_entry wait_bit_queue_entry.key.flags wait_page_queue.bit_nr "
         "buffer_head.b_state buffer_head.b_bdev buffer_head.b_this_page block_device.bd_disk "
         "block_device.bd_queue gendisk.part0 gendisk.queue gendisk.private_data super_block.s_bdev "
         "request_queue.disk bio.bi_bdev bio.bi_private bio.bi_io_vec bio_vec.bv_page folio.mapping "
         "address_space.host inode.i_sb bdev_inode.vfs_inode ?mapped_device.disk ?mapped_device.flags"},
    make_finder<StorageFinder>};

}  // namespace lockfilter::stalls::snapshot
