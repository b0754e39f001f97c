// From clusters of nodes to kernels. One table says, for each primitive, what is supported and how it is lowered.
#pragma once

#include "backend/backend.hpp"
#include "backend/layout.hpp"
#include "backends/opencl/elements.hpp"
#include "backends/opencl/precision.hpp"
#include "backends/opencl/weights.hpp"

namespace dunnock::opencl {

using backend::Cluster;
using backend::Placement;
using backend::Storage;
using ir::Element;
using ir::Graph;
using ir::Node;
using ir::ValueId;

using Refusal = std::optional<std::string>;

struct Step {
  Kernel kernel;
  backend::Step report{};
  Tiling tiling{};
};

struct Steps {
  std::vector<Step> list;
  std::vector<Storage> storages;
  std::vector<std::shared_ptr<const Resident>> residents;  ///< By storage: a constant one that is used.
  std::vector<Upload> uploads;
  Slabs slabs;
  int32_t status = ir::kNone;  ///< The storage for an IndexError, if any step takes indices from the data.
};

/// What a kernel leaves for the host when an index is out of range.
struct IndexError {
  int32_t happened, limit;
  int64_t index;
};

/// The storage that an Upload's transform reads.
constexpr int32_t kStaging = -1;

/// The steps of one graph, as they are made.
class Lowering {
 public:
  struct Setting {
    const Traits& traits;
    Baking baking;
    backend::WeightStore& weights;
    Digest context;  ///< Identifies the context that the constants are in.
    size_t slab_bytes;
  };
  Lowering(const Graph& nodes, const Setting& setting, std::vector<Storage> storages, Precisions precisions);

  const Graph& graph;
  const Traits& traits;

  /// Adds the steps for a placement.
  void lower(const Placement& placement);
  Steps finish() { return std::move(steps_); }

  // For the functions of the table, about the placement in hand.

  const Placement& placement() const { return *placement_; }
  const Cluster& cluster() const { return *placement_->cluster; }
  const Node& lead() const { return graph.nodes()[cluster().lead]; }
  const ir::Type& input_type(size_t index) const { return graph.type(lead().inputs[index]); }
  ValueId result() const { return graph.nodes()[cluster().nodes.back()].output; }
  Kernel make_kernel(std::string name, std::vector<std::string_view> templates) const {
    return {std::move(name), setting_.baking, std::move(templates)};
  }

  /// Of a value that the cluster reads or gives.
  Operand operand(ValueId value) { return operand(placement_->view(graph, value), graph.type(value)); }
  Operand operand(const backend::View& view, const ir::Type& type);
  /// Of the lead, which is a product.
  Factors factors() const;

  Place add_constant(const ir::ConstantPtr& constant);
  template <class T>
  Place add_constant(const std::vector<T>& values) {
    return add_constant(ir::Constant::of(Tensor(values.data(), {std::ssize(values)})));
  }
  /// What the kernel that `transform(to, from)` gives makes of a value: once if that is a constant, and else in every
  /// run. `form` identifies the transform.
  Place add_derived(ValueId value, const Digest& form, size_t bytes,
                    const std::function<Kernel(Place, const Operand&)>& transform);
  Place add_temporary(size_t bytes) { return {add_storage(Storage::Kind::arena, bytes)}; }
  Place index_error();
  /// The step that does the cluster's work.
  void add_step(Kernel kernel);

 private:
  int32_t add_storage(Storage::Kind kind, size_t bytes);
  /// Returns whether no plan had it yet.
  bool make_resident(int32_t storage, const Digest& digest);
  void upload(int32_t storage, const ir::ConstantPtr& constant);

  Setting setting_;
  Steps steps_;
  Precisions precisions_;
  const Placement* placement_ = nullptr;
};

struct Lowerer {
  /// Asked about the graph before `prepare`, once the elements and sizes are known to suit the device.
  Refusal (*refusal)(const Graph& graph, const Node& node, const Traits& traits);
  bool (*takes_strides)(const Graph& graph, const Node& lead, ValueId value, const Shape& strides);
  void (*lower)(Lowering& lowering);
};

const Lowerer& lowerer_for(const ir::Op& op);
Refusal refusal_of(const Graph& graph, const Node& node, const Traits& traits);

extern const Lowerer kElementwise, kProduct, kPool, kResize, kGather, kScan, kReduce, kRows, kAttention, kSelection;

void lower_copy(Lowering& lowering);
void lower_depthwise(Lowering& lowering);

Refusal refuses_nothing(const Graph& graph, const Node& node, const Traits& traits);
/// Positions in a window are 32-bit.
Refusal window_refusal(const std::array<Window, 2>& window);
bool any_strides(const Graph& graph, const Node& lead, ValueId value, const Shape& strides);
bool has_integer_sums(const Graph& graph, const Node& node);
bool is_depthwise(const Graph& graph, const Node& node);

/// Defines the macros that say where the taps of a window are, in an image of `input`.
void define_window(Kernel& kernel, const std::array<Window, 2>& window, PadMode padding, const Shape& input);
/// Defines the macros that step through an image, and the size of the result.
void define_image(Kernel& kernel, const Operand& image, const Shape& result);

/// The graph in the forms that the lowerers take.
Graph prepare(Graph graph);
/// The longest Fourier transform, which `prepare` makes a matrix product of.
constexpr int64_t kLongestFft = 2048;

}  // namespace dunnock::opencl
