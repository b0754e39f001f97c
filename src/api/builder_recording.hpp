// What a Builder has been told: a list of calls to src/ops, which is replayed for each set of input shapes.
#pragma once

#include <array>
#include <functional>

#include "dunnock/builder.hpp"
#include "ir/model.hpp"

namespace dunnock {

/// The calls, and the model that they make.
struct Program {
  struct Call {
    ir::Function function;
    std::vector<std::optional<size_t>> operands;
    size_t first_result = 0, results = 0;
    ir::SourceId source = ir::kNone;  ///< A constant is not an operator.
  };

  ModelInfo info{.format = "builder"};
  std::vector<Call> calls;
  std::vector<size_t> inputs, outputs;
  size_t value_count = 0;
};

class Recording : public std::enable_shared_from_this<Recording> {
 public:
  Expr add_input(const TensorInfo& info);
  void add_output(const std::string& name, const Expr& x);

  /// Checks a call and keeps it. An operand from `required` on may be `Expr()`, and is then passed as `Value()`.
  std::vector<Expr> add_call(const std::string& type, const std::vector<Expr>& operands, ir::Function function,
                             size_t required = SIZE_MAX);

  /// The same for a call with one result, whose function takes its operands one by one.
  template <class Function, class... Operands>
  Expr add(const std::string& type, Function function, const Operands&... operands) {
    const auto spread = [function](ir::Graph&, std::span<const ir::Value> values) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return ir::Values{function(values[I]...)};
      }(std::index_sequence_for<Operands...>());
    };
    constexpr size_t kBias = 2;  // the only operand that may be left out
    return add_call(type, {operands...}, spread, kBias)[0];
  }

  TensorInfo describe(const Expr& x) const;
  std::shared_ptr<const Model> model() const;

 private:
  size_t id_of(const Expr& x) const;

  /// The calls so far, made on a graph at one size of the open dimensions.
  struct Trial {
    ir::Graph graph;
    ir::Values values;
  };

  Program program_;
  std::vector<std::string> names_;
  /// The first trial checks the calls. The second, at other sizes, shows which dimensions are open; it has no value
  /// where a call does not work at those sizes.
  std::array<Trial, 2> trials_;
};

}  // namespace dunnock
