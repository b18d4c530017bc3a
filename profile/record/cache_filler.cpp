#include "profile/record/cache_filler.hpp"

#include "base/text.hpp"
#include "lockfilter/error.hpp"
#include "profile/unwind/build_id_cache.hpp"

namespace lockfilter::record {

void CacheFiller::add(const unwind::Binary& binary) {
  auto copy = [file = binary.file(), path = binary.path(), copied = copied_bytes_]() mutable {
    const auto held = std::move(file);  // If we are the last to hold it, it is closed on this thread.
    if (*copied >= max_bytes)
      throw Error(ErrorKind::failure, formatted("a recording adds at most {} GiB", max_bytes >> 30));
    *copied += unwind::add_to_cache(*held, path);
  };
  copies_.push_back({binary.path(), copier_.start(std::move(copy))});
}

bool CacheFiller::is_worth_waiting_for() {
  while (done_ < copies_.size() && is_ready(copies_[done_].done)) ++done_;
  return done_ < copies_.size() &&
         std::chrono::steady_clock::now() - copies_[done_].asked < std::chrono::seconds{2};
}

std::vector<std::string> CacheFiller::finish() {
  if (!copies_.empty()) copier_.await(copies_.back().done);
  std::vector<std::string> faults;
  for (Copy& copy : copies_) {
    try {
      if (!is_ready(copy.done)) throw Error(ErrorKind::failure, "it could not be copied in time");
      copy.done.get();
    } catch (const std::exception& error) {
      faults.push_back(formatted("{} is not in the build-ID cache: {}", copy.path, error.what()));
    }
  }
  return faults;
}

}  // namespace lockfilter::record
