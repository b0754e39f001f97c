// Help with names as people type them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dunnock/error.hpp"

namespace dunnock {

/// " (did you mean 'NAME'?)" for the one of `names` that is nearest to `word`. It is empty if none is near.
DUNNOCK_API std::string did_you_mean(std::string_view word, const std::vector<std::string>& names);

/// In ASCII only, whatever the locale.
DUNNOCK_API std::string lowercase(std::string name);

}  // namespace dunnock
