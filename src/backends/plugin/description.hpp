// A graph in the structs of <dunnock/plugin.h>.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dunnock/plugin.h"
#include "ir/graph.hpp"

namespace dunnock::plugin {

/// What it returns points into it and into the graph.
class Description {
 public:
  /// Gives the data of a constant. Without one, constants have none.
  using Loader = std::function<const void*(ir::ValueId)>;

  explicit Description(const ir::Graph& graph, Loader loader = {}) : graph_(graph), loader_(std::move(loader)) {}

  dunnock_node node(const ir::Node& node);
  const dunnock_value* values(std::span<const ir::ValueId> ids);

 private:
  template <class Field>
  dunnock_attribute attribute(std::string name, const Field& field);

  /// The items' data, which lasts as long as this does.
  template <class List>
  const auto* keep(List items) {
    const auto held = std::make_shared<const List>(std::move(items));
    kept_.push_back(held);
    return held->data();
  }

  const ir::Graph& graph_;
  Loader loader_;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace dunnock::plugin
