// Weights in the form that kernels/pack.cl gives, and what products add to their sums.
#pragma once

#include "backends/opencl/output_stage.hpp"

namespace dunnock::opencl {

/// What a 32-bit word holds, as in kernels/products.cl.
enum class Arithmetic : uint8_t { floats, halves, bytes, wide };

constexpr int64_t terms_in_word(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::bytes ? 4 : arithmetic == Arithmetic::halves ? 2 : 1;
}

/// What is taken from a stored byte to make it signed.
constexpr int32_t byte_shift(DType dtype) { return dtype == DType::u8 ? 128 : 0; }

constexpr int64_t kPanelColumns = 32;

/// The weights of the lead product, as `batches` matrices.
struct Packing {
  Arithmetic arithmetic;
  bool mma;
  int64_t batches, terms, columns;
  int32_t data_zero = 0;  ///< For bytes: the data's zero point, as a signed byte. Unless it is 0, there are offsets.

  /// The rows of a panel.
  int64_t words() const { return round_up(ceil_div(terms, terms_in_word(arithmetic)), mma ? 16 : 4); }
  int64_t matrix_bytes() const { return round_up(columns, kPanelColumns) * words() * 4; }
  /// Where the offsets of all the columns start.
  int64_t offsets_at() const { return batches * matrix_bytes(); }

  auto fields() const { return std::tie(arithmetic, mma, batches, terms, columns, data_zero); }
};

Place pack_weights(Lowering& lowering, const Packing& packing);

/// Whether sums of this many products of bytes, each less its zero point, are safe in 32 bits.
bool sums_fit_32_bits(DType data, DType weights, int64_t terms);

/// Tells the stage how the lead product's sums, of type "float", "int" or "long", become its result. `offset` is taken
/// from integer sums first, if it is not empty.
void finish_sums(Lowering& lowering, Kernel& kernel, OutputStage& stage, const std::string& type,
                 const std::string& offset = {});

}  // namespace dunnock::opencl
