// Help with a mistyped name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dunnock/error.hpp"

namespace dunnock {

/// " (did you mean 'NAME'?)" for the one of `names` that is nearest to `word`. It is empty if none is near.
DUNNOCK_API std::string did_you_mean(std::string_view word, const std::vector<std::string>& names);

}  // namespace dunnock
