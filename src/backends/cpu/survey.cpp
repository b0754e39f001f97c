#include "backends/cpu/survey.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/packing.hpp"

namespace dunnock::cpu {
namespace {

template <class Find>
auto remembered(Lowering& lowering, std::string_view question, ValueId constant, Find find) {
  const ir::Constant& data = *lowering.graph.constant(constant);
  using Answer = decltype(find(data));
  const backend::WeightStore::Handle answer =
      lowering.weights.get(Digest::of(question, data.digest(), lowering.graph.type(constant).element),
                           [&] { return std::make_shared<Answer>(find(data)); });
  lowering.add_constant(answer);
  return *static_cast<const Answer*>(answer.get());
}

std::optional<IntegerRange> range_of_nibbles(const Tensor& stored) {
  const auto extremes = [&]<class T>(T least, T most) {
    for (const T value : stored.values<const T>()) {
      least = std::min(least, value);
      most = std::max(most, value);
    }
    return most - least < 16 ? std::optional(IntegerRange{least, most}) : std::nullopt;
  };
  return stored.dtype() == DType::i8 ? extremes(int8_t{INT8_MAX}, int8_t{INT8_MIN})
                                     : extremes(uint8_t{UINT8_MAX}, uint8_t{0});
}

}  // namespace

IntegerRange stored_range(Lowering& lowering, ValueId constant) {
  const DType dtype = lowering.graph.type(constant).dtype();
  return remembered(lowering, "range", constant, [&](const ir::Constant& data) {
    // Most weights show at once that they need whole bytes.
    constexpr size_t kSample = 1024;
    if (data.is_on_disk() && data.bytes() > kSample) {
      Tensor sample(dtype, {kSample});
      data.read({0, kSample}, sample.data());
      if (!range_of_nibbles(sample)) return range_of(dtype);
    }
    return range_of_nibbles(lowering.graph.load(constant)).value_or(range_of(dtype));
  });
}

double share_of_time_in_runs(Lowering& lowering, ValueId constant, Tensor& loaded) {
  const ir::Element& element = lowering.graph.type(constant).element;
  return remembered(lowering, "runs", constant, [&](const ir::Constant& data) {
    constexpr size_t kLongestPiece = 256, kMostReadWhole = 64 << 10;
    const size_t spacing = data.bytes() / kernels::kSampledChannels;
    const size_t piece = std::min(spacing, kLongestPiece);
    const bool in_pieces = data.is_on_disk() && data.bytes() > kMostReadWhole;
    if (!in_pieces) loaded = lowering.graph.load(constant);
    Tensor sample(element.dtype(), {static_cast<int64_t>(piece) * kernels::kSampledChannels});
    for (size_t i = 0; i < kernels::kSampledChannels; ++i) {
      std::byte* const to = static_cast<std::byte*>(sample.data()) + i * piece;
      in_pieces ? data.read({i * spacing, piece}, to)
                : void(std::memcpy(to, static_cast<const std::byte*>(loaded.data()) + i * spacing, piece));
    }
    return kernels::share_of_time_in_runs(lowering.kernels, sample, element.quantization()->zero_points[0]);
  });
}

}  // namespace dunnock::cpu
