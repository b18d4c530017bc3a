#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace lockfilter {

Fd open_for_reading(const std::string& path);

/// A whole file, also one whose size is not known ahead. More than 256 MiB is an error.
std::string read_file(const std::string& path);

/// For files that may well be absent or forbidden.
std::optional<std::string> try_read_file(const std::string& path);

/// `what` names the destination in the error.
void write_all(int fd, std::string_view bytes, std::string_view what);

}  // namespace lockfilter
