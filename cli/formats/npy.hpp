// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include "dunnock/tensor.hpp"

namespace dunnock::cli {

/// Any version, in either byte order and either axis order.
Tensor decode_npy(std::string_view file);

/// The format has no bfloat16, so that is written as float32.
std::string encode_npy(const Tensor& tensor);

}  // namespace dunnock::cli
