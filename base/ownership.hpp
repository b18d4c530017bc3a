// Root reads and writes in folders that other users can change. These keep such a user from choosing the
// file.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/fd.hpp"

namespace lockfilter {

/// Whether we run as root, and `owner` is neither root nor the user who started us through sudo.
bool is_stranger_to_root(uid_t owner);

/// Where a path leads, by way of no stranger's symbolic link.
struct Place {
  Fd folder;
  std::string name;      ///< In that folder. It need not exist.
  bool is_link = false;  ///< Whether the path's own last part is a link.
};

/// Throws if a link on the way is a stranger's.
Place find_place(const std::string& path);

/// Opens what is at `place` for writing, or creates it with `mode`. Throws if it is a stranger's file or
/// FIFO.
Fd open_for_writing(const Place& place, const std::string& path, int flags, mode_t mode);

/// Like open_for_writing(), but it empties the file and lets only its owner read it, even if it exists.
Fd open_private_output(const Place& place, const std::string& path);

}  // namespace lockfilter
