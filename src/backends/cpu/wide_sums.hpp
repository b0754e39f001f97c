// Products whose integer sums need more than the kernels' 32 bits.
#pragma once

#include "backends/cpu/overflow.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::cpu {

/// Whether a product's sums are short enough to fit once both its operands are bytes.
bool can_split_sums(const ir::Graph& graph, const ir::Node& node);

/// A product that could overflow, as products of its operands' high and low bytes that are added up in 64 bits. It
/// gives the same bits. No value for any other node. Bytes are made as `byte_type`.
ir::Value split_wide_sums(const rewrite::Site& site, OverflowCheck& overflow, DType byte_type);

}  // namespace dunnock::cpu
