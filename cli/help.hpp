// The examples that end each page of help.
#pragma once

#include <string>
#include <string_view>

namespace dunnock::cli {

/// For one command, or with no name, the first of each.
std::string examples(std::string_view command = {});

}  // namespace dunnock::cli
