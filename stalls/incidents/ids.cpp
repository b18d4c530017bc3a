#include "stalls/incidents/ids.hpp"

#include <fmt/chrono.h>
#include <fnmatch.h>

#include <ctime>

#include "base/text.hpp"

namespace lockfilter::stalls::incidents {

std::string rfc_3339(WallTime time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return formatted("{:%FT%T}.{:03}Z", fmt::gmtime(whole.time_since_epoch().count()),
                   (time - whole) / std::chrono::milliseconds{1});
}

std::optional<WallTime> parse_rfc_3339(const std::string& text) {
  std::tm fields{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr || !text.ends_with('Z') || (*rest != '.' && rest != &text.back())) return std::nullopt;
  const std::chrono::seconds whole{::timegm(&fields)};
  if (whole.count() < 0 || whole >= std::chrono::floor<std::chrono::seconds>(WallTime::duration::max()))
    return std::nullopt;
  std::string fraction = *rest == '.' ? std::string(rest + 1, &text.back()) : "";
  fraction.resize(3, '0');
  const auto milliseconds = parse_unsigned(fraction);
  if (!milliseconds) return std::nullopt;
  return WallTime{whole} + std::chrono::milliseconds(*milliseconds);
}

std::string id_of(WallTime started, std::uint64_t run, std::uint64_t number) {
  std::string time = rfc_3339(started);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return formatted("lockfilter-{}-{:012x}-{}", time, run % (1ULL << 48), number);
}

std::optional<IdParts> parse_id(const std::string& id) {
  const auto repeated = [](std::string_view pattern, int count) {
    return join(std::vector(count, pattern), "");
  };
  static const std::string pattern =
      formatted("lockfilter-{}T{}.{}Z-{}-*", repeated("[0-9]", 8), repeated("[0-9]", 6), repeated("[0-9]", 3),
                repeated("[0-9a-f]", 12));
  if (::fnmatch(pattern.c_str(), id.c_str(), 0) != 0) return std::nullopt;
  const std::vector<std::string_view> parts = split(id, '-');
  const auto run = parse_unsigned(parts[2], 16);
  const auto number = parts.size() == 4 ? parse_unsigned(parts[3]) : std::nullopt;
  if (!run || !number) return std::nullopt;
  return IdParts{*run, *number};
}

}  // namespace lockfilter::stalls::incidents
