#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace lockfilter {

Fd open_for_reading(const std::string& path);

/// For files that may well be absent or forbidden. Lack of descriptors is still an error, since it says
/// nothing about the file.
Fd try_open(const std::string& path, int flags = 0);

/// A whole file, also one whose size is not known ahead. More than 256 MiB is an error.
std::string read_file(const std::string& path);

/// Fails as try_open does.
std::optional<std::string> try_read_file(const std::string& path);

/// The same as read_file, for what is left of an open one. `what` names it in the error.
std::string read_rest(int fd, std::string_view what);

/// Fewer than `size` bytes only at the end.
std::string read_at_most(int fd, std::size_t size, std::string_view what);

/// `what` names the destination in the error.
void write_all(int fd, std::string_view bytes, std::string_view what);

}  // namespace lockfilter
