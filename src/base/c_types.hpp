// The C API's forms of the C++ types.
#pragma once

#include "dunnock/dunnock.h"
#include "dunnock/tensor.hpp"

namespace dunnock {

static_assert(DUNNOCK_MAX_RANK == Shape::kMaxRank && DUNNOCK_INT8 == static_cast<int>(DType::i8) &&
                  DUNNOCK_COMPLEX64 == static_cast<int>(DType::c64),
              "the C API is stable");

/// It points into `quantization`, which may be null.
inline dunnock_quantization c_view(const Quantization* quantization) {
  if (quantization == nullptr) return {};
  return {quantization->scales.size(), quantization->scales.data(), quantization->zero_points.data(),
          quantization->axis, quantization->block};
}

}  // namespace dunnock
