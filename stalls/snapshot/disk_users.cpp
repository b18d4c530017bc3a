#include "stalls/snapshot/disk_users.hpp"

#include <fcntl.h>

#include <bit>

#include "stalls/kinds/kinds.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {

const kernel::Reader disk_users_reader{
    "the users of disks",
    open_file_members +
        "task_struct.fs fs_struct.root.mnt vfsmount.mnt_sb super_block.s_list super_block.s_bdev "
        "super_block.s_bdi "
        "super_block.s_inodes_wb block_device.bd_disk gendisk.bdi backing_dev_info.wb_list "
        "bdi_writeback.bdi_node "
        "bdi_writeback.b_dirty bdi_writeback.b_io bdi_writeback.b_more_io inode.i_io_list inode.i_wb_list "
        "inode.i_mapping inode.i_sb address_space.i_pages.xa_head address_space.host xa_node.shift "
        "xa_node.slots "
        "xa_node.marks file.f_mapping file.f_mode file.f_flags ?inode.i_wb ?bdi_writeback.memcg_css "
        "?task_struct.ioac.read_bytes ?task_struct.ioac.write_bytes"};

namespace {

/// The marks of a file's page cache.
enum Mark { dirty, writeback };

class DiskUsers {
 public:
  DiskUsers(const std::string& device, TaskTable& table, Usage& usage)
      : device_(device), table_(table), structs_(table.structs), usage_(usage) {}

  void add() {
    find_disk();
    find_files();
    find_processes();
    for (const auto& [mapping, file] : files_) add_pages(file);
    add_requests();
    // A few small requests fill no queue. Then the disk is slow by itself.
    constexpr double least_bytes = 64 << 10;
    double all = 0;
    for (const auto& [user, bytes] : queued_) all += bytes;
    if (all < least_bytes) return;
    for (const auto& [user, bytes] : queued_) usage_.add_bytes(Cause::disk, device_, user, bytes);
  }

 private:
  struct File {
    Address inode = 0;
    double dirty_bytes = 0, queued_bytes = 0;
    std::vector<const Tasks*> writers;  ///< The threads of each process that has it open to write.
  };

  Address disk_of(Address super_block) const {
    return structs_.read(structs_.read(super_block, "super_block", "s_bdev"), "block_device", "bd_disk");
  }

  std::vector<Address> list(Address object, std::string_view type, std::string_view head,
                            std::string_view entry_type, std::string_view link) const {
    return object == 0 ? std::vector<Address>{}
                       : table_.machine.list(object + structs_.types.offset_of(type, head), entry_type, link);
  }

  /// Its other partitions share its queue.
  void find_disk() {
    const Address own = structs_.read(
        structs_.read(structs_.read(table_.machine.memory().current_task(), "task_struct", "fs"), "fs_struct",
                      "root.mnt"),
        "vfsmount", "mnt_sb");
    std::vector<Address> all = list(own, "super_block", "s_list", "super_block", "s_list");
    all.push_back(own);
    for (const Address each : all) {
      if (table_.names.device_of(each) != device_) continue;
      super_blocks_.insert(each);
      disk_ = disk_of(each);
    }
    for (const lf_task_view& task : table_.tasks) {
      const Address disk = task.stack.objects.disk;
      if (disk_ == 0 && disk != 0 && table_.names.disk_at(disk) == device_) disk_ = disk;
    }
    std::ranges::copy_if(all, std::inserter(super_blocks_, super_blocks_.end()),
                         [this](Address each) { return disk_ != 0 && disk_of(each) == disk_; });
  }

  /// Of a large file it reads a few branches, which stand for the others.
  double pages_under(Address entry, Mark mark) const {
    constexpr Address is_internal = 2, largest_sibling = 254;
    constexpr int branches_read = 8;
    if ((entry & 3) != is_internal) return 0;
    const Address node = entry - is_internal;
    const auto marks = structs_.read<std::array<std::uint64_t, 2>>(node, "xa_node", "marks").at(mark);
    const auto slots = structs_.read<std::array<Address, 64>>(node, "xa_node", "slots");
    const unsigned shift = structs_.read<std::uint8_t>(node, "xa_node", "shift") % 64;
    const int step = (std::popcount(marks) + branches_read - 1) / branches_read;
    double pages = 0;
    int seen = 0, taken = 0;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if ((marks >> slot & 1) == 0 || seen++ % step != 0) continue;
      ++taken;
      const Address child = slots[slot] - is_internal;
      if (shift > 0 && (slots[slot] & 3) == is_internal) {
        if (structs_.read<std::uint8_t>(child, "xa_node", "shift") < shift)
          pages += pages_under(slots[slot], mark);
        continue;
      }
      // A large folio takes the slots after its own too.
      std::size_t end = slot + 1;
      while (end < slots.size() && (slots[end] & 3) == is_internal && slots[end] <= largest_sibling) ++end;
      pages += static_cast<double>((end - slot) << shift);
    }
    return taken > 0 ? pages * seen / taken : 0;
  }

  void add_file(Address inode) {
    constexpr std::size_t max_files = 4000;
    const Address mapping = structs_.read(inode, "inode", "i_mapping");
    if (files_.size() >= max_files || files_.contains(mapping) ||
        structs_.read(mapping, "address_space", "host") != inode)
      return;
    const Address root = structs_.read(mapping, "address_space", "i_pages.xa_head");
    const double queued = pages_under(root, writeback) * LF_PAGE_SIZE;
    files_[mapping] = {inode, pages_under(root, dirty) * LF_PAGE_SIZE + queued, queued};
  }

  void find_files() {
    std::set<Address> backing_devices{structs_.read(disk_, "gendisk", "bdi")};
    for (const Address super_block : super_blocks_) {
      backing_devices.insert(structs_.read(super_block, "super_block", "s_bdi"));
      for (const Address inode : list(super_block, "super_block", "s_inodes_wb", "inode", "i_wb_list"))
        add_file(inode);
    }
    for (const Address device : backing_devices) {
      for (const Address of_cgroup :
           list(device, "backing_dev_info", "wb_list", "bdi_writeback", "bdi_node")) {
        for (const std::string_view head : {"b_io", "b_more_io", "b_dirty"}) {
          for (const Address inode : list(of_cgroup, "bdi_writeback", head, "inode", "i_io_list"))
            add_file(inode);
        }
      }
    }
  }

  bool is_on_disk(Address mapping) const {
    const Address host = structs_.read(mapping, "address_space", "host");
    return super_blocks_.contains(structs_.read(host, "inode", "i_sb")) ||
           (disk_ != 0 && structs_.read(structs_.container_of(host, "bdev_inode", "vfs_inode"), "bdev_inode",
                                        "bdev.bd_disk") == disk_);
  }

  void find_processes() {
    constexpr std::uint32_t for_writing = 2;
    for (const auto& [files, threads] : table_.by_files()) {
      bool has_direct_here = false, has_direct_elsewhere = false;
      for (const Address open : open_files(table_.structs, files)) {
        const Address mapping = structs_.read(open, "file", "f_mapping");
        if ((structs_.read<std::uint32_t>(open, "file", "f_flags") & O_DIRECT) != 0)
          (is_on_disk(mapping) ? has_direct_here : has_direct_elsewhere) = true;
        const auto file = files_.find(mapping);
        if (file != files_.end() &&
            (structs_.read<std::uint32_t>(open, "file", "f_mode") & for_writing) != 0 &&
            std::ranges::count(file->second.writers, &threads) == 0)
          file->second.writers.push_back(&threads);
      }
      if (has_direct_here && !has_direct_elsewhere) std::ranges::copy(threads, std::back_inserter(direct_));
    }
  }

  std::uint64_t count_of(const lf_task_view& task, std::string_view counter) const {
    return structs_.read(task.task, "task_struct", counter);
  }

  /// A shell has a file open too, but has not written that much.
  void add_pages(const File& file) {
    if (file.dirty_bytes == 0) return;
    std::vector<const Tasks*> writers = file.writers;
    std::erase_if(writers, [&](const Tasks* threads) {
      double written = 0;
      for (const lf_task_view* thread : *threads) written += count_of(*thread, "ioac.write_bytes");
      return written < file.dirty_bytes / 2;
    });
    Usage::Consumer user;
    if (writers.size() == 1) {
      user.process = TaskId::of(writers.front()->front()->id);
    } else {
      // The root's stands for every cgroup that has no writeback of its own.
      const Address state =
          structs_.read(structs_.read(file.inode, "inode", "i_wb"), "bdi_writeback", "memcg_css");
      user.cgroup = table_.names.limits().path_of(structs_.read(state, "cgroup_subsys_state", "cgroup"));
      if (user.cgroup == "/") user.cgroup.clear();
    }
    constexpr double worth_a_name = 256 << 10;
    if (file.dirty_bytes >= worth_a_name)
      user.file = table_.names.name_of("struct inode", file.inode, structs_).text;
    queued_.emplace_back(user, file.queued_bytes);
    usage_.add_bytes(Cause::dirty_throttle, device_, user, file.dirty_bytes);
  }

  /// Those of its own read or write, unless its pages count already.
  double bytes_awaited_by(const lf_task_view& task) {
    constexpr std::uint64_t largest = 64 << 20;
    const lf_cause_objects& objects = task.stack.objects;
    const Activity& activity = table_.activity_of(task);
    if (activity.cause != Cause::disk || activity.cause_object.empty() ||
        (!super_blocks_.contains(objects.super_block) && (disk_ == 0 || objects.disk != disk_)))
      return 0;
    const std::string& call = activity.operation.name;
    const bool has_length =
        call == "read" || call == "pread64" ||
        ((call == "write" || call == "pwrite64") && std::ranges::count(direct_, &task) > 0);
    return has_length ? std::min(argument_in(table_.kernel_reader.user_context(task), 2), largest)
                      : LF_PAGE_SIZE;
  }

  /// A task that does not wait for its direct I/O shows that only by its counters.
  void add_requests() {
    for (const lf_task_view& task : table_.tasks) {
      const double bytes = lf_is_blocked(task.kernel_state) ? bytes_awaited_by(task) : 0;
      if (bytes == 0) continue;
      queued_.emplace_back(Usage::Consumer{TaskId::of(task.id)}, bytes);
      std::erase(direct_, &task);
    }
    const auto moved_by = [this](const lf_task_view* task) {
      return count_of(*task, "ioac.read_bytes") + count_of(*task, "ioac.write_bytes");
    };
    const std::vector<std::uint64_t> before = transformed(direct_, moved_by);
    if (!direct_.empty() && table_.delay != Delay::none)
      table_.kernel_reader.sleep_for(std::chrono::nanoseconds(stuck_after_ns));
    for (std::size_t i = 0; i < direct_.size(); ++i) {
      const std::pair key(direct_[i]->task, direct_[i]->id.started);
      const std::uint64_t moved = table_.for_next_snapshot.bytes_moved[key] = moved_by(direct_[i]);
      const auto earlier = table_.earlier.bytes_moved.find(key);
      const bool has_earlier = earlier != table_.earlier.bytes_moved.end();
      // As much as in a tenth of a second, so that it compares with what others have outstanding.
      const double part =
          has_earlier ? std::min(1.0, 1.0 * stuck_after_ns / (table_.taken_at - table_.earlier.taken_at)) : 1;
      const std::uint64_t first = has_earlier ? earlier->second : before[i];
      queued_.emplace_back(Usage::Consumer{TaskId::of(direct_[i]->id)},
                           part * (moved - std::min(first, moved)));
    }
  }

  const std::string& device_;
  TaskTable& table_;
  const StructReader& structs_;
  Usage& usage_;
  std::vector<std::pair<Usage::Consumer, double>> queued_;
  Address disk_ = 0;
  std::set<Address> super_blocks_;
  std::map<Address, File> files_;  ///< By mapping.
  Tasks direct_;                   ///< Those whose only files with O_DIRECT are on this disk.
};

}  // namespace

void add_disk_users(const std::set<std::string>& devices, TaskTable& table, Usage& usage) {
  constexpr std::size_t max_devices = 8;
  std::size_t count = 0;
  for (const std::string& device : devices) {
    if (!device.empty() && count++ < max_devices && table.structs_for(disk_users_reader))
      DiskUsers(device, table, usage).add();
  }
}

}  // namespace lockfilter::stalls::snapshot
