#include "backend/layout.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/strided.hpp"
#include "base/watch.hpp"
#include "ir/nodes.hpp"

namespace dunnock::backend {
namespace {

using ir::kNone;
using ir::NodeId;
using ir::ValueId;

/// How far back through reshapes and transposes a place is handed. Longer chains have been merged by then.
constexpr int kLongestChain = 8;
/// A view remembers only this many of the movements that made it, which are just for reports.
constexpr size_t kMostRemembered = 64;

void remember(View& view, NodeId movement) {
  if (view.through.size() < kMostRemembered) view.through.push_back(movement);
}

View moved(View view, size_t axis, int64_t positions) {
  view.offset += positions * view.strides[axis];
  return view;
}

/// The same bytes in the same order under another type, if strides can say so.
std::optional<View> relabelled(View view, const ir::Type& from, const ir::Type& to) {
  const auto with_bytes = [](const ir::Type& type) {
    return type.shape + Shape{static_cast<int64_t>(size_of(type.dtype()))};
  };
  const bool resized = size_of(from.dtype()) != size_of(to.dtype());
  // Wider elements may need an alignment that the caller's memory, or a slice, does not have.
  if (resized &&
      (size_of(to.dtype()) > size_of(from.dtype()) || std::max(from.shape.size(), to.shape.size()) == Shape::kMaxRank))
    return {};
  const std::optional<Shape> strides = resized
                                           ? reshape_strides(with_bytes(from), view.strides + Shape{1}, with_bytes(to))
                                           : reshape_strides(from.shape, view.strides, to.shape);
  if (!strides) return {};
  view.strides = strides->sub(0, to.shape.size());
  return view;
}

class Planner {
 public:
  Planner(const ir::Graph& graph, const Edges& edges, const std::vector<Cluster>& clusters, const TakesStrides& takes)
      : graph_(graph),
        edges_(edges),
        takes_(takes),
        cluster_of_(graph.nodes().size()),
        views_(graph.value_count()),
        readers_(graph.value_count()) {
    layout_.steps.reserve(clusters.size());
    for (const Cluster& cluster : clusters) {
      for (const NodeId id : cluster.nodes) cluster_of_[id] = &cluster;
      for (const ValueId value : cluster.reads) readers_[value].push_back(&cluster);
    }
  }

  Layout run() {
    for (int32_t i = 0; i < std::ssize(graph_.inputs()); ++i)
      views_[graph_.inputs()[i]] = allocate(graph_.inputs()[i], Storage::Kind::input, i);
    std::vector<View> outputs;
    for (const ValueId output : graph_.outputs()) {
      outputs.push_back(allocate(output, Storage::Kind::output, static_cast<int32_t>(outputs.size())));
      settle(output, outputs.back());
    }
    const auto count = static_cast<NodeId>(graph_.nodes().size());
    for (NodeId id = count; id-- > 0;) {
      if (cluster_of_[id] == nullptr) reserve(id);
    }
    for (NodeId id = 0; id < count; ++id) {
      if (cluster_of_[id] == nullptr) {
        std::visit([&](const auto& op) { move(op, id); }, node(id).op);
      } else if (cluster_of_[id]->nodes.back() == id) {
        place(*cluster_of_[id]);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) fill(outputs[i], graph_.outputs()[i]);
    return std::move(layout_);
  }

 private:
  const ir::Node& node(NodeId id) const { return graph_.nodes()[id]; }
  const ir::Type& type(ValueId value) const { return graph_.type(value); }

  View allocate(ValueId value, Storage::Kind kind = Storage::Kind::arena, int32_t index = 0) {
    const ir::Type& stored = type(value);
    const Shape strides = kind == Storage::Kind::input    ? edges_.input(index, stored)
                          : kind == Storage::Kind::output ? edges_.output(index, stored)
                                                          : dense_byte_strides(stored);
    const size_t bytes = stored.bytes() == 0 ? 0 : last_offset(stored.shape, strides) + size_of(stored.dtype());
    layout_.storages.push_back({kind, index, bytes});
    return {static_cast<int32_t>(layout_.storages.size() - 1), 0, strides};
  }

  const View& view_of(ValueId value) {
    if (!views_[value]) views_[value] = allocate(value, Storage::Kind::constant, value);
    return views_[value];
  }

  bool takes(const Cluster& cluster, ValueId value, const Shape& strides) const {
    return same_strides(type(value).shape, strides, dense_byte_strides(type(value))) || takes_(cluster, value, strides);
  }

  // Before any step is placed, places are handed back from the readers that have one to the nodes that compute.

  /// Makes `view` the value's home, if it can be computed straight into it.
  bool settle(ValueId value, View view, int depth = 0) {
    const NodeId id = graph_.producer(value);
    if (id == kNone || homes_.contains(value) || depth > kLongestChain) return false;
    const auto reads_it = [&](const Cluster* reader) { return takes(*reader, value, view.strides); };
    if (!std::all_of(readers_[value].begin(), readers_[value].end(), reads_it)) return false;
    const bool settles = cluster_of_[id]      ? takes(*cluster_of_[id], value, view.strides)
                         : joins(node(id).op) ? suits_parts(id, view)
                                              : settle_operand(id, view, depth);
    if (settles) homes_[value] = std::move(view);
    return settles;
  }

  bool settle_operand(NodeId id, View view, int depth) {
    const ir::Node& movement = node(id);
    const ValueId operand = movement.inputs[0];
    remember(view, id);
    if (const auto* transpose = std::get_if<ir::Transpose>(&movement.op)) {
      const Shape strides = view.strides;
      for (size_t axis = 0; axis < strides.size(); ++axis) view.strides[transpose->order[axis]] = strides[axis];
      return settle(operand, std::move(view), depth + 1);
    }
    const bool relabels =
        std::holds_alternative<ir::Reshape>(movement.op) || std::holds_alternative<ir::Bitcast>(movement.op);
    if (!relabels || size_of(type(operand).dtype()) != size_of(type(movement.output).dtype())) return false;
    const std::optional<View> before = relabelled(std::move(view), type(movement.output), type(operand));
    return before && settle(operand, *before, depth + 1);
  }

  /// A transposed home would turn each part that is written in place into a copy.
  bool suits_parts(NodeId id, const View& view) const {
    const ir::Type& result = type(node(id).output);
    const auto is_computed = [&](ValueId part) {
      return graph_.producer(part) != kNone && cluster_of_[graph_.producer(part)];
    };
    return result.shape.empty() || result.shape.back() == 1 ||
           std::cmp_equal(view.strides.back(), size_of(result.dtype())) ||
           std::none_of(node(id).inputs.begin(), node(id).inputs.end(), is_computed);
  }

  /// Calls `f(operand, its place)` for the data of a concatenation or pad.
  template <class F>
  void for_each_part(NodeId id, F f) {
    View place = homes_[node(id).output];
    remember(place, id);
    if (const auto* pad = std::get_if<ir::Pad>(&node(id).op)) {
      for (size_t axis = 0; axis < pad->before.size(); ++axis) place = moved(std::move(place), axis, pad->before[axis]);
      return f(node(id).inputs[0], place);
    }
    const size_t axis = std::get<ir::Concat>(node(id).op).axis;
    for (const ValueId part : node(id).inputs) {
      f(part, place);
      place = moved(std::move(place), axis, type(part).shape[axis]);
    }
  }

  void reserve(NodeId id) {
    const ValueId result = node(id).output;
    if (joins(node(id).op)) {
      if (!homes_.contains(result)) homes_[result] = allocate(result);
      return for_each_part(id, [&](ValueId part, const View& place) { settle(part, place); });
    }
    // If a transpose would be copied for its readers, what makes its operand may be able to do that as it goes.
    const NodeId before = graph_.producer(node(id).inputs[0]);
    if (std::holds_alternative<ir::Reshape>(node(id).op) && before != kNone &&
        std::holds_alternative<ir::Transpose>(node(before).op) && !homes_.contains(result)) {
      settle(result, allocate(result));
    }
    if (std::holds_alternative<ir::Transpose>(node(id).op) && !homes_.contains(result) && !readers_[result].empty()) {
      const Shape dense = dense_byte_strides(type(node(id).inputs[0]));
      Shape strides;
      for (const int64_t axis : std::get<ir::Transpose>(node(id).op).order) strides.push_back(dense[axis]);
      if (!takes(*readers_[result][0], result, strides)) settle(result, allocate(result));
    }
  }

  // Then the steps are listed in order.

  void copy(View to, View from, ir::Type copied) {
    // Mirroring a short axis far out takes a copy for each repeat.
    require_size_within_memory("the plan", uint64_t{layout_.steps.size()} * sizeof(Placement) * 4);
    poll(kWorkPerOperator);
    if (copied.bytes() > 0) layout_.steps.push_back({nullptr, {std::move(from)}, {std::move(to)}, std::move(copied)});
  }

  /// Copies the value to a place, unless it is there.
  void fill(const View& place, ValueId value) {
    const View& view = view_of(value);
    if (view.storage == place.storage && view.offset == place.offset &&
        same_strides(type(value).shape, view.strides, place.strides))
      return;
    copy(place, view, type(value));
  }

  const View& densely(ValueId value) {
    if (!dense_[value]) {
      dense_[value] = allocate(value);
      fill(dense_[value], value);
    }
    return dense_[value];
  }

  void place(const Cluster& cluster) {
    Placement step{&cluster};
    step.reads.reserve(cluster.reads.size());
    for (const ValueId value : cluster.reads)
      step.reads.push_back(takes(cluster, value, view_of(value).strides) ? views_[value] : densely(value));
    const ir::Node& last = node(cluster.nodes.back());
    for (ValueId result = last.output; result < last.output + last.output_count; ++result) {
      step.results.push_back(homes_.contains(result) ? homes_[result] : allocate(result));
      views_[result] = step.results.back();
      views_[result].through.clear();
    }
    layout_.steps.push_back(std::move(step));
  }

  /// Starts the view of a movement's result, as that of its operand.
  View& derive(NodeId id) {
    View& view = views_[node(id).output] = view_of(node(id).inputs[0]);
    remember(view, id);
    return view;
  }

  void move(const ir::Transpose& op, NodeId id) {
    View& view = derive(id);
    const Shape strides = view.strides;
    for (size_t axis = 0; axis < strides.size(); ++axis) view.strides[axis] = strides[op.order[axis]];
  }

  void move(const ir::Slice& op, NodeId id) {
    View& view = derive(id);
    for (size_t axis = 0; axis < op.size.size(); ++axis) {
      view.offset += op.start[axis] * view.strides[axis];
      if (op.size[axis] > 1) view.strides[axis] *= op.step[axis];
    }
  }

  void move(const ir::Broadcast& /*op*/, NodeId id) {
    View& view = derive(id);
    view.strides = broadcast_strides(type(node(id).inputs[0]).shape, view.strides);
  }

  void move(const ir::Concat& /*op*/, NodeId id) {
    for_each_part(id, [&](ValueId part, const View& place) { fill(place, part); });
    views_[node(id).output] = homes_[node(id).output];
    views_[node(id).output].through.clear();
  }

  // The border is filled an axis at a time, from the last, so each one's slabs take in the corners.
  void move(const ir::Pad& op, NodeId id) {
    move(ir::Concat{}, id);
    View done;
    for_each_part(id, [&](ValueId, const View& place) { done = place; });
    ir::Type slab = type(node(id).inputs[0]);
    for (size_t axis = op.before.size(); axis-- > 0;) {
      const int64_t size = slab.shape[axis];
      const auto source = [&](int64_t position) { return padded_source(position, size, op.mode); };
      for (const auto& [first, end] :
           {std::pair{-op.before[axis], int64_t{0}}, std::pair{size, size + op.after[axis]}}) {
        for (int64_t start = first, stop = first; start < end; start = stop) {
          const int64_t step = start + 1 < end ? source(start + 1) - source(start) : 0;
          stop = op.mode == PadMode::constant ? end : start + 1;
          while (stop < end && source(stop) - source(stop - 1) == step) ++stop;
          View from = op.mode == PadMode::constant ? view_of(node(id).inputs[1]) : moved(done, axis, source(start));
          if (op.mode == PadMode::constant) from.strides = Shape::filled(slab.shape.size(), 0);
          from.strides[axis] *= step;
          slab.shape[axis] = stop - start;
          copy(moved(done, axis, start), std::move(from), slab);
        }
      }
      done = moved(std::move(done), axis, -op.before[axis]);
      slab.shape[axis] = op.before[axis] + size + op.after[axis];
    }
  }

  /// A reshape or bitcast. If it cannot be a view, the operand is copied, and where possible to where it is wanted.
  template <class Relabel>
  void move(const Relabel& /*op*/, NodeId id) {
    const ValueId operand = node(id).inputs[0];
    const ValueId result = node(id).output;
    if (const std::optional<View> view = relabelled(derive(id), type(operand), type(result))) {
      views_[result] = *view;
      return;
    }
    const size_t output =
        std::find(graph_.outputs().begin(), graph_.outputs().end(), result) - graph_.outputs().begin();
    const bool is_dense_output =
        output < graph_.outputs().size() &&
        same_strides(type(result).shape, edges_.output(output, type(result)), dense_byte_strides(type(result)));
    View whole = is_dense_output ? View{static_cast<int32_t>(graph_.inputs().size() + output)} : allocate(result);
    whole.strides = dense_byte_strides(type(operand));
    whole.through = {id};
    fill(whole, operand);
    views_[result] = {whole.storage, 0, dense_byte_strides(type(result))};
  }

  const ir::Graph& graph_;
  const Edges& edges_;
  const TakesStrides& takes_;
  Layout layout_;  // its storages start with the inputs, and then the outputs
  std::vector<const Cluster*> cluster_of_;
  std::vector<View> views_;
  std::unordered_map<ValueId, View> homes_, dense_;  // few values have either
  std::vector<std::vector<const Cluster*>> readers_;
};

}  // namespace

const View& Placement::view(const ir::Graph& graph, ValueId value) const {
  const size_t read = std::ranges::find(cluster->reads, value) - cluster->reads.begin();
  return read < reads.size() ? reads[read] : results.at(value - graph.nodes()[cluster->nodes.back()].output);
}

Layout lay_out(const ir::Graph& graph, const Edges& edges, const std::vector<Cluster>& clusters,
               const TakesStrides& takes) {
  return Planner(graph, edges, clusters, takes).run();
}

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

}  // namespace dunnock::backend
