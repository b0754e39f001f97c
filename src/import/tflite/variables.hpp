// The current values of a model's variables, while one graph is being built.
#pragma once

#include <map>

#include "ir/graph.hpp"

namespace dunnock::import::tflite {

/// Resource variables, and the tensors in which recurrent operators keep their state, by number.
class Variables {
 public:
  enum class Scope : uint8_t {
    run,    ///< They are the stream's state.
    setup,  ///< They are being given their first values.
    loop,   ///< They are carried from one pass to the next.
  };

  Variables(ir::Graph& graph, Scope scope, std::map<int32_t, ir::Value> values = {})
      : graph_(graph), scope_(scope), values_(std::move(values)) {}

  /// Before its first use in a stream, a variable is `initial`, or failing that zeros of `type`.
  ir::Value read(int32_t variable, const ir::Type& type, const ir::ConstantPtr& initial = nullptr);
  void assign(int32_t variable, ir::Value value);
  /// Takes the first values of the variables that have not been used yet from the result of a set-up.
  void start_from(const Variables& setup);

  /// Those that have been used.
  const std::map<int32_t, ir::Value>& values() const { return values_; }

  /// Leaves the values for the next run.
  void save() const;

 private:
  ir::Value start(int32_t variable, ir::Value initial);

  ir::Graph& graph_;
  Scope scope_;
  std::map<int32_t, ir::Value> values_;
  std::map<int32_t, ir::Value> loaded_;
};

}  // namespace dunnock::import::tflite
