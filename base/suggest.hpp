#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockfilter {

/// "did you mean X?" for the candidate that `typed` is most likely a slip for, else `otherwise`.
std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& candidates,
                         std::string otherwise = {});

}  // namespace lockfilter
