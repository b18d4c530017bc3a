// Who fills a disk's queue, and who has dirtied the pages that are yet to be written to it.
#pragma once

#include <set>

#include "stalls/model/usage.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

/// Adds the bytes that each process has outstanding on the disks of those devices.
void add_disk_users(const std::set<std::string>& devices, TaskTable& table, Usage& usage);

}  // namespace lockfilter::stalls::snapshot
