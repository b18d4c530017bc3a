// The words for a chain's links, and for its cause.
#pragma once

#include <functional>
#include <map>

#include "profile/report/breakdown.hpp"
#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

inline constexpr std::size_t text_columns = 104;

/// "1 wait", "2 waits"
std::string plural(std::uint64_t count, std::string_view noun);

/// The heaviest few, each as `show` gives it or else by its label, and a count of the rest.
std::string heaviest(
    const std::map<std::string, std::uint64_t>& weights,
    const std::function<std::string(std::string_view label, std::uint64_t weight)>& show = {});

/// In a stripped program, a frame has only its file and an offset.
inline bool has_named_function(const Activity& activity) {
  return !activity.user_function.empty() && activity.user_function.find("+0x") == std::string::npos;
}

/// An activity as a row, whose `who` is left empty. It points into `activity`.
report::Part part_of(const Activity& activity, std::uint64_t weight);
report::Part part_of(const Link& link, std::uint64_t weight);

/// "dd[12] (cgroup /batch)"
std::string name_of(const User& user);
/// Divides the time of a link that has a main user. Each part has a row, such as "used by dd[12] (cgroup
/// /batch)".
std::vector<report::Branch> branches_by_user(const Link& link, std::uint64_t weight);

/// "the only suspect, for 1 holder", or "3 suspects for 1 holder: a[1], b[2], c[3]"
std::string text_of(const Suspects& suspects);

/// Such as "backup lists /srv/spool, and waits for the disk vda".
std::string cause_text(const Chain& chain);
/// "try: ...\n", or nothing if there is no sound advice.
std::string remedy_line(const Chain& chain);
inline std::string cause_and_remedy(const Chain& chain) {
  return formatted("cause: {}\n{}", cause_text(chain), remedy_line(chain));
}

}  // namespace lockfilter::stalls
