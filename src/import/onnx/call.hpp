// Adding a Body to a graph, and what one operator sees while that happens.
//
// A value is either of its ONNX type, or it is quantized, and its ONNX type is then float32.
#pragma once

#include <optional>
#include <string_view>

#include "import/onnx/body.hpp"
#include "ops/math.hpp"

namespace dunnock::import::onnx {

using ir::Element;
using ir::Graph;
using ir::Reduction;
using ir::Value;
using ir::Values;
using Ints = std::vector<int64_t>;

/// Adds `body` to `graph` and returns its outputs, none of them quantized. `captured` follows `body.captures`.
Values lower(const Body& body, Graph& graph, std::span<const Value> inputs, std::span<const Value> captured);

/// The values of a body's slots. A constant is added to the graph when it is first read.
struct Frame {
  const Body& body;
  Graph& graph;
  Values values;

  Value get(SlotId slot);
};

/// One node, with its inputs. Each accessor throws a ModelError that says what is missing or wrong.
class Call {
 public:
  /// The most that `size` accepts, so that products of a few sizes cannot overflow.
  static constexpr int64_t kMaxSize = int64_t{1} << 30U;

  Call(const Node& node, Frame& frame) : node_(node), frame_(frame) {}
  /// The same call, but float16 and bfloat16 inputs come as float32.
  Call widened() const;

  const Node& node() const { return node_; }
  Graph& graph() const { return frame_.graph; }
  int64_t opset() const { return node_.opset; }

  size_t input_count() const { return node_.inputs.size(); }
  Value in(size_t i) const;
  /// No value if it is left out.
  Value maybe(size_t i) const;
  /// All from `first` on.
  Values inputs(size_t first = 0) const;
  /// The contents of an input with one element, which decides a shape.
  int64_t scalar_in(size_t i) const;
  /// The declared type of an input that is a constant of the file, or else null.
  const DataType* stored_type(size_t i) const;

  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const;
  /// That of the first output, by the operator's row.
  DType result_type() const;

  bool has(std::string_view name) const { return node_.attribute(name) != nullptr; }
  // Without `otherwise`, the attribute must be there.
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  /// An integer from 1 to kMaxSize.
  int64_t size(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  float real(std::string_view name, std::optional<float> otherwise = {}) const;
  std::string_view word(std::string_view name, std::optional<std::string_view> otherwise = {}) const;
  /// The position of a string attribute among `words`. The first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> words) const;
  /// Its lists are empty if it is absent.
  const Attribute& list(std::string_view name) const;
  /// Integers that older opsets give as an attribute, and newer ones as an input. Empty if there is neither.
  Ints ints(std::string_view name, size_t input) const;

  std::shared_ptr<const Body> subgraph(std::string_view name) const;
  Values captured(const Body& subgraph) const;

  /// The element kept under `key`, made only if `recipe` is not the one that it was last made from.
  Element remember(size_t key, const Digest& recipe, const std::function<Element()>& make) const;

 private:
  const Node& node_;
  Frame& frame_;
  bool widen_ = false;
};

/// `value`, which must be from `least` to `Call::kMaxSize`.
int64_t checked_size(std::string_view what, int64_t value, int64_t least = 1);

/// x, which must have a rank from `least` to `most`.
Value ranked(Value x, int64_t least, int64_t most = Shape::kMaxRank);

}  // namespace dunnock::import::onnx
