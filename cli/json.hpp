// The commands' own JSON. That of models, plans and devices comes from dunnock/report.hpp.
#pragma once

#include <nlohmann/json.hpp>

#include "terminal.hpp"

namespace dunnock::cli {

using Json = nlohmann::ordered_json;

inline void print_document(const Json& json) { print_json(json.dump(2, ' ', true, Json::error_handler_t::replace)); }

}  // namespace dunnock::cli
