// Puts one level's multiplying kernels in the table. A level with a dot product of bytes extends one without, and
// brings only the integer kernels.
#include "kernels/vector/depthwise.hpp"
#include "kernels/vector/gemm.hpp"
#ifndef DUNNOCK_DOT_BYTES
#include "kernels/vector/mixed.hpp"
#include "kernels/vector/unpacked.hpp"
#include "kernels/vector/winograd.hpp"
#endif

namespace dunnock::kernels::DUNNOCK_LEVEL {

void add_products(Kernels& table) {
#if !defined(DUNNOCK_DOT_BYTES) || HWY_ARCH_X86  // Arm's dot product is only of bytes
  table.products[static_cast<int>(Arithmetic::words)] = {gemm<Arithmetic::words>, depthwise<Arithmetic::words>,
                                                         interleave_words};
  table.word_cost = kWordCost;
  table.words_apart = kWordsApart;
#endif
#ifdef DUNNOCK_DOT_BYTES
  table.products[static_cast<int>(Arithmetic::bytes)] = {gemm<Arithmetic::bytes>, depthwise<Arithmetic::bytes>,
                                                         interleave_quads};
  table.sum_pixels = sum_pixels;
  table.nibble_product = nibble_product;
#else
  table.products[static_cast<int>(Arithmetic::floats)] = {gemm<Arithmetic::floats>, depthwise<Arithmetic::floats>,
                                                          interleave_one};
  add_winograd(table);
  add_mixed(table);
#if HWY_TARGET != HWY_SCALAR
  table.compact_product = compact_product;
#endif
#ifdef DUNNOCK_BYTE_PAIRS
  table.products[static_cast<int>(Arithmetic::pairs)] = {gemm<Arithmetic::pairs>};
  table.order_runs = order_runs;
#endif
  table.unpacked_product = unpacked_product;
  table.lanes = kLanes;
  table.panel_vectors = kPanelVectors;
  table.block_vectors = kBlockVectors;
  table.byte_type = std::is_signed_v<Byte> ? DType::i8 : DType::u8;
  table.float_rate = kFloatRate;
#endif
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
