// A process's memory and its map, from the kernel's own structs. Every system call that gives them takes the
// process's mmap_lock, which may be the lock that is stuck.
#pragma once

#include <vector>

#include "filter/attach/kernel_paths.hpp"

namespace lockfilter {

/// A line of /proc/PID/maps.
struct UserMapping {
  Address start = 0, end = 0;
  std::uint64_t file_offset = 0;
  std::uint32_t device_major = 0, device_minor = 0;
  std::uint64_t inode = 0;  ///< 0 unless it is of a file.
  std::string path;         ///< As that file gives it. Empty for anonymous memory.
  /// With the device and the inode, it tells the file from any that has replaced or overwritten it.
  std::uint64_t file_version = 0;
};

/// No lock is held, so a map that changes meanwhile may lack some of its mappings.
class UserMemory {
 public:
  explicit UserMemory(const LiveMachine& machine);

  /// Whether it can read anything on this kernel.
  bool can_read() const { return direct_map_ != 0; }
  /// The start of the kernel's map of all memory, or 0.
  Address direct_map() const { return direct_map_; }
  /// Up to the first page that is not in memory.
  std::string read(Address mm, Address address, std::size_t size) const;
  std::vector<Address> words(Address mm, Address address, std::size_t count) const;
  /// 0 if it cannot be read.
  Address word(Address mm, Address address) const;
  /// Where the direct map has that byte, or 0.
  Address place_of(Address mm, Address address) const;

  /// The executable ones, in order of address.
  std::vector<UserMapping> code_of(Address mm) const;
  /// The kernel's inode of the file or shared memory at that address, or 0.
  Address inode_at(Address mm, Address address) const;
  bool maps_inode(Address mm, Address inode) const;

 private:
  Address place_through(Address direct_map, Address top, Address address) const;
  std::string read_through(Address direct_map, Address mm, Address address, std::size_t size) const;
  Address find_direct_map(Address own_mm) const;
  std::vector<Address> areas_of(Address mm) const;
  void add_areas_below(Address entry, Address last, int depth, std::vector<Address>& areas) const;
  Address inode_of(Address area) const;
  void describe_file(Address file, UserMapping& mapping) const;
  bool is_mmap_lock_contended(Address mm) const;

  kallsyms::StructReader structs_;
  KernelPaths paths_;
  Address direct_map_;
};

}  // namespace lockfilter
