#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/cgroups.hpp"
#include "kernel/limits.hpp"
#include "kernel/paths.hpp"

namespace lockfilter::kernel {

/// Gives the kernel's structs the names that people know them by.
class ObjectNames {
 public:
  ObjectNames(const LiveMachine& machine, Cgroups& cgroups)
      : machine_(machine),
        paths_(machine),
        limits_(machine, cgroups),
        now_{machine.kernel().types(), machine.memory()} {}

  /// `type` is such as "struct inode". `then` reads memory as it was when the object was known to be alive.
  /// Empty for a type with no names.
  Paths::Path name_of(std::string_view type, Address object, const kallsyms::StructReader& then);

  /// Its block device, if it has one.
  std::string device_of(Address super_block) const;
  std::string mount_of(Address super_block) { return paths_.of_super_block(super_block).text; }
  std::string disk_at(Address disk) const { return now_.text(disk, "gendisk", "disk_name"); }
  /// A disk or a partition.
  std::string block_device_at(Address device) const {
    return machine_.memory().text_at(now_.read(device, "block_device", "bd_device.kobj.name"));
  }
  Limits& limits() { return limits_; }

 private:
  Paths::Path inode_at(Address inode, const kallsyms::StructReader& then);
  std::string process_at(Address task) const;
  std::string lruvec_at(Address lruvec);

  const LiveMachine& machine_;
  Paths paths_;
  Limits limits_;
  kallsyms::StructReader now_;
  lf_pid_namespace pid_namespace_ = machine_.pid_namespace();
};

}  // namespace lockfilter::kernel
