#include "stalls/watch/modules.hpp"

#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::stalls::watch {
namespace {

/// Each one's name, size and address, and not the users that it has now.
std::string list_modules() {
  const std::string text = try_read_file("/proc/modules").value_or("");
  std::string modules;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');  // "loop 32768 0 - Live 0xffffffffc0000000"
    if (words.size() >= 6) modules += formatted("{}{}{}{}", words[0], words[1], words[4], words[5]);
  }
  return modules;
}

}  // namespace

void Modules::check() {
  if (!listing_.valid()) listing_ = helper_.start(list_modules);
}

bool Modules::have_changed() {
  if (!listing_.valid() || !is_ready(listing_)) return false;
  const auto before = std::exchange(known_, listing_.get());
  return before && before != known_;
}

}  // namespace lockfilter::stalls::watch
