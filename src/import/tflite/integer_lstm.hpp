// TFLite's LSTM on int8 data with an int16 cell, bit for bit. Its state would make any other rounding drift.
#pragma once

#include "ops/recurrent.hpp"

namespace dunnock::import::tflite {

/// `intermediates` are the elements of the sums of the gates (input, forget, candidate, output), and then of the hidden
/// state before any projection. Nothing if the layer is not of this kind.
std::optional<ops::Recurrence> integer_lstm(const ops::Sequence& sequence, const ops::Lstm& cell,
                                            std::span<const ir::Element> intermediates);

}  // namespace dunnock::import::tflite
