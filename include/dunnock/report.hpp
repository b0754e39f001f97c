// Models, plans and devices in forms that other tools read. Names from a model stay text in all of them.
#pragma once

#include <string>
#include <vector>

#include "dunnock/info.hpp"

namespace dunnock {

/// JSON with the structs' own field names, except that `stdev` is "std". Bytes that are not UTF-8 become U+FFFD.
///
/// A dimension that takes any size is its name, or null. A step has `reason`, `band_group`, `chain` and `seconds` only
/// where they apply.
DUNNOCK_API std::string to_json(const TensorInfo& tensor);
DUNNOCK_API std::string to_json(const ModelInfo& model);
DUNNOCK_API std::string to_json(const PlanInfo& plan);
DUNNOCK_API std::string to_json(const std::vector<DeviceInfo>& devices);

/// The steps and the data between them, for Graphviz.
DUNNOCK_API std::string to_dot(const PlanInfo& plan);

/// A profile in the Trace Event format, which Perfetto opens. Steps are laid end to end, on one track per backend.
DUNNOCK_API std::string to_trace(const PlanInfo& profile);

}  // namespace dunnock
