// Where the weights lie in a file that has not been checked yet.
#pragma once

#include "base/outline.hpp"

namespace dunnock::import::tflite {

void find_weights(Scout& scout);

}  // namespace dunnock::import::tflite
