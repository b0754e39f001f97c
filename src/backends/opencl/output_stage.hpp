// What every kernel does with a result that it has computed: the cluster's elementwise nodes, and the store.
//
// To a template, the result is RESULT_ROWS by RESULT_COLUMNS, and it hands over LANES columns at a time, of which
// `count` or all exist. STEP(fetch)(PASS, row, column, count) loads the other operands as STEP(Sides), and
// STEP(finish)(PASS, row, column, count, sides, lead) does the rest with a STEP(Lead). They are apart so that many
// loads can be under way before the first store.
#pragma once

#include <map>

#include "backends/opencl/lowering.hpp"

namespace dunnock::opencl {

class OutputStage {
 public:
  /// For the cluster in hand.
  OutputStage(Lowering& lowering, Kernel& kernel);
  /// For a copy.
  OutputStage(Lowering& lowering, Kernel& kernel, Shape shape, Operand result);

  /// The name of an element of another operand. Its strides are those of the result's last axes.
  std::string side(Operand operand);
  /// The same as a float, for a value that the cluster reads.
  std::string real_side(ValueId value);

  // One of these says what the template hands over, which `expression` calls "lead".

  /// The result of the lead node as a float.
  void lead_real(const std::string& expression);
  /// The same, divided by the result's scale.
  void lead_scaled(std::string type, const std::string& expression);
  /// The result as it is in a register.
  void lead_stored(std::string type, const std::string& expression);

  /// Whether LANES can be 4, if the axes from `first` on are the columns.
  bool takes_vectors(size_t first) const;
  /// Adds the functions to the kernel. Vectors start at multiples of their size within runs of `run` columns.
  void emit(size_t first, int lanes, int64_t run);
  void emit(int lanes) { emit(shape_.size() - 1, lanes, shape_.back()); }
  /// With the longest rows that the strides allow. Returns the number of vectors.
  int64_t emit_flat();

 private:
  /// A value in a register. If it is a function of one byte alone, `nodes` compute it from `root`.
  struct Known {
    std::string name;
    ValueId root = ir::kNone;
    std::vector<ir::NodeId> nodes{};
  };

  const Known& known(ValueId value);
  Known& assign(ValueId value, const std::string& expression);
  Scaling scaling(ValueId value);
  std::string from_real(ValueId value, const std::string& real);
  std::string compute(const Node& node);
  void add_node(ir::NodeId id);
  void add_epilogue();

  Lowering& lowering_;
  const Graph& graph_;
  Kernel& kernel_;
  Shape shape_;
  std::vector<Operand> operands_;  // the result, and then the sides
  std::map<ValueId, Known> known_;
  std::string lead_type_ = "int", statements_, last_;
};

}  // namespace dunnock::opencl
