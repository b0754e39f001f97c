// Convolutions and matrix products.
#include <algorithm>

#include "backends/cpu/epilogue.hpp"
#include "backends/cpu/mixed.hpp"
#include "backends/cpu/pack.hpp"
#include "backends/cpu/survey.hpp"
#include "base/strided.hpp"
#include "ir/nodes.hpp"
#include "ir/quantized.hpp"
#include "kernels/unpacked.hpp"
#include "kernels/winograd.hpp"

namespace dunnock::cpu {
namespace {

using kernels::Arithmetic;
using kernels::Image;

bool is_batched(const Graph& graph, const Node& node) {
  return std::holds_alternative<ir::MatMul>(node.op) && graph.type(node.inputs[1]).shape.size() > 2;
}

/// The kernels copy padded rows whole, and lay them out as far apart as the windows step.
bool reaches_far(const ir::Conv& conv, const Shape& image) {
  constexpr int64_t kFurthest = 1 << 15;
  const auto is_far = [&](const Window& w, int64_t size) {
    return std::max({w.stride, w.dilation, w.before, w.after}) > std::max(size, kFurthest);
  };
  return is_far(conv.window[0], image[1]) || is_far(conv.window[1], image[2]);
}

Refusal product_refusal(const Graph& graph, const Node& node) {
  const std::vector<const ir::Type*> types = operand_types(graph, node);
  const Element& result = graph.type(node.output).element;
  if (types[0]->bytes() == 0) return "it has no kernel for empty data";
  if (const auto* conv = std::get_if<ir::Conv>(&node.op); conv != nullptr && reaches_far(*conv, types[0]->shape))
    return "its windows reach far beyond the image";
  if (ir::has_integer_sums(node.op, types)) {
    const bool wide_bias = types.size() == 3 && !graph.constant(node.inputs[2]) && types[2]->dtype() != DType::i32;
    const bool takes_result = is_native(result) || result == DType::i32;
    if (is_native(types[0]->element) && types[1]->dtype() != DType::u16 && !wide_bias && takes_result) return {};
  } else {
    const auto is_float = [&](ValueId value) {
      const Element& element = graph.type(value).element;
      return element == DType::f32 ||
             (value != node.inputs[0] && graph.constant(value) && element.real() && element != DType::f64);
    };
    if (std::all_of(node.inputs.begin(), node.inputs.end(), is_float) && result == DType::f32) return {};
  }
  return text("it has no kernel that multiplies {} by {} to give {}", types[0]->element, types[1]->element, result);
}

/// A photograph that is channels-first can be read as it is: the convolution copies its rows in any case.
std::optional<Image> as_planes(const Graph& graph, const Node& node, ValueId value, const Shape& strides) {
  constexpr int64_t kMostPlanes = 4;
  const auto* conv = std::get_if<ir::Conv>(&node.op);
  const ir::Type& type = graph.type(value);
  if (conv == nullptr || conv->groups != 1 || value != node.inputs[0] || type.element != DType::f32 ||
      type.shape[3] > kMostPlanes || strides[3] <= 0)
    return {};
  std::optional<Image> image = as_image({DType::f32, type.shape.sub(0, 3) + Shape{1}}, strides);
  if (image) {
    image->channels = type.shape[3];
    image->plane_stride = strides[3];
  }
  return image;
}

std::optional<Image> as_operand(const Graph& graph, const Node& node, ValueId value, const Shape& strides) {
  const std::optional<Image> image = (is_batched(graph, node) ? as_matrix : as_image)(graph.type(value), strides);
  // With as many outputs as inputs, the value could be the residual too.
  return image || graph.type(node.output).shape == graph.type(value).shape ? image
                                                                           : as_planes(graph, node, value, strides);
}

bool product_takes_strides(const Graph& graph, const Node& lead, ValueId value, const Shape& strides) {
  if (lead.inputs.size() == 3 && value == lead.inputs[2]) return false;
  if (value == lead.inputs[1]) {
    if (!std::holds_alternative<ir::MatMul>(lead.op)) return false;
    if (value != lead.inputs[0]) return true;  // packing takes any
  }
  return as_operand(graph, lead, value, strides).has_value();
}

/// Whether one row of pixels is also one column of them, and the other way round.
bool can_turn(const Image& image) { return image.batch == 1 || image.is_uniform(); }

Image turned(Image image) {
  const int64_t step = image.width == 1 ? image.row_stride : image.pixel_stride;
  std::swap(image.height, image.width);
  image.pixel_stride = step;
  image.row_stride = step * image.width;
  return image;
}

class Product {
 public:
  explicit Product(Lowering& lowering)
      : lowering_(lowering),
        graph_(lowering.graph),
        node_(lowering.lead()),
        conv_(std::get_if<ir::Conv>(&node_.op)),
        data_(graph_.type(node_.inputs[0])),
        weights_(graph_.type(node_.inputs[1])),
        epilogue_(graph_, lowering.cluster()),
        channels_(graph_.type(node_.output).shape.back()),
        groups_(conv_ ? conv_->groups : 1),
        constant_(ir::has_constant_parameters(graph_, node_)),
        mixed_(mixed_form(graph_, node_)) {
    if (const Quantization* q = weights_.element.quantization()) zero_points_ = q->zero_points;
    arithmetic_ = kernels::choose_arithmetic(lowering.kernels, mixed_ == Mixed::dynamic ? DType::i8 : data_.dtype(),
                                             weights_.dtype(), zero_points_);
    epilogue_.stage.split_bias =
        data_.element.quantized() && lowering.overflow.check(graph_, node_) == Fit::without_bias;
  }

  void lower() {
    const bool depthwise = groups_ > 1 && groups_ == channels_ && weights_.shape.back() == 1 && constant_;
    const kernels::ConvSpec spec = make_spec(depthwise);
    if (depthwise) return lower_depthwise(spec);
    if (mixed_ == Mixed::narrow) return lower_narrow(spec);
    if (mixed_ == Mixed::dynamic) return lower_dynamic(spec);
    if (suits_unpacked(spec)) return lower_unpacked(spec);
    if (lowering_.may_round() && arithmetic_ == Arithmetic::floats &&
        kernels::gains_from_halves(lowering_.kernels, one_group(spec)))
      arithmetic_ = Arithmetic::halves;
    if (groups_ == 1 && constant_) {
      const int64_t reach = zero_points_.empty() ? 0 : reach_of(weights_.element);
      if (const auto packing = kernels::WinogradPacking::choose(lowering_.kernels, spec, arithmetic_, reach))
        return lower_winograd(*packing, spec);
    }
    lower_dense(one_group(spec));
  }

 private:
  kernels::ConvSpec make_spec(bool depthwise) const {
    const auto image = [&](ValueId value) {
      return as_operand(graph_, node_, value, lowering_.view(value).strides).value();
    };
    kernels::ConvSpec spec{image(node_.inputs[0]), image(lowering_.result())};
    spec.residual = epilogue_.residual == ir::kNone ? spec.result : image(epilogue_.residual);
    spec.stage = epilogue_.stage;
    spec.threads = lowering_.team.size();
    spec.has_offsets = epilogue_.offsets != ir::kNone;
    spec.has_scales = epilogue_.scales != ir::kNone;
    spec.has_shifts = epilogue_.shifts != ir::kNone;
    spec.input_zero_point = data_.element.zero_point();
    if (arithmetic_ == Arithmetic::bytes)
      spec.weight_zero_point = kernels::byte_zero_point(weights_.dtype(), zero_points_);
    spec.weights_fit_int8 =
        weights_.dtype() == DType::i8 && std::ranges::all_of(zero_points_, [](int32_t zero) { return zero == 0; });
    if (is_byte(spec.stage.dtype) && epilogue_.residual == ir::kNone) {
      const std::vector<float>& scales = weights_.element.quantization()->scales;
      // A sum with its bias is within int32, unless the bias is kept apart.
      const double beyond = spec.stage.split_bias ? most_sum(graph_, node_) * 0x1p-31 : 0;
      constexpr double kMargin = 0.99;
      spec.stage.plain_bytes = multiplier(std::ranges::max_element(scales) - scales.begin()) * (1 + beyond) < kMargin;
    }
    if (conv_ == nullptr) return spec;
    spec.window = conv_->window;
    spec.padding = conv_->padding;
    // Along a single axis, a dense convolution is best as rows, which threads share, and a depthwise one as a row.
    const bool flat = depthwise ? spec.input.width == 1 && spec.window[1].is_identity()
                                : spec.input.height == 1 && spec.window[0].is_identity();
    if (flat && can_turn(spec.input) && can_turn(spec.result) && can_turn(spec.residual)) {
      for (Image* each : {&spec.input, &spec.result, &spec.residual}) *each = turned(*each);
      std::swap(spec.window[0], spec.window[1]);
    }
    return spec;
  }

  float multiplier(int64_t channel) const {
    const Element& result = graph_.type(node_.output).element;
    return result.real() ? ir::product_multiplier(data_.element, weights_.element, channel, result) : 1;
  }

  kernels::ChannelData channel_data() const {
    kernels::ChannelData data{.input_zero_point = mixed_ == Mixed::dynamic
                                                      ? kernels::dynamic_zero_point(lowering_.kernels, arithmetic_)
                                                      : data_.element.zero_point(),
                              .split_bias = epilogue_.stage.split_bias};
    if (kernels::sums_integers(arithmetic_)) {
      data.weight_zero_points.assign(zero_points_.begin(), zero_points_.end());
      for (int64_t channel = 0; channel < std::ssize(zero_points_); ++channel)
        data.factors.push_back(multiplier(channel));
    }
    if (epilogue_.slopes != ir::kNone) {
      const Tensor slopes = graph_.load(epilogue_.slopes);
      data.factors.assign(slopes.values<float>().begin(), slopes.values<float>().end());
    }
    return data;
  }

  /// The weights' strides, with no data yet.
  kernels::Weights weight_strides() const {
    const Shape& strides = lowering_.view(node_.inputs[1]).strides;
    const auto size = static_cast<int64_t>(size_of(weights_.dtype()));
    if (conv_ != nullptr) return {nullptr, weights_.dtype(), weights_.shape.sub(1).elements() * size, size, nullptr};
    const size_t k_axis = strides.size() - (std::get<ir::MatMul>(node_.op).transpose_b ? 1 : 2);
    return {nullptr, weights_.dtype(), strides[2 * strides.size() - 3 - k_axis], strides[k_axis], nullptr};
  }

  /// The work of packing `count` matrices in panels, if each has the channels of `panels`.
  PackingWork in_panels(const kernels::GemmPacking& panels, int64_t count, int64_t bytes, size_t scratch_bytes) const {
    PackingWork work{bytes, count * panels.panels(), scratch_bytes};
    const int64_t stride = weight_strides().channel_stride;
    if (std::cmp_equal(stride * channels_, weights_.bytes())) {  // each channel is a run
      work.source_of = [&panels, stride, each = channels_ / count](int64_t part) {
        const auto [first, end] = panels.channels_of(part % panels.panels());
        const int64_t before = part / panels.panels() * each;
        return kernels::Range{(before + first) * stride, (before + end) * stride};
      };
    }
    return work;
  }

  /// The packed weights, unless an earlier plan has them. `prepare(channel data)` gives the function that packs one
  /// part of them.
  template <class Packing, class Prepare>
  Binding pack_constants(const Packing& packing, const PackingWork& work, Prepare prepare) {
    const kernels::Weights strides = weight_strides();
    Digester digester;
    digester.add(packing)
        .add(work.bytes)
        .add(strides.k_stride)
        .add(data_.element)
        .add(graph_.type(node_.output).element);
    for (const ValueId value : {node_.inputs[1], node_.inputs.back(), epilogue_.slopes}) {
      digester.add(value == ir::kNone ? Digest{} : Digest::of(graph_.constant(value)->digest(), graph_.type(value)));
    }
    return lowering_.add_constant(lowering_.weights.get(digester.finish(), [&] {
      const Tensor bias = has_packed_bias() ? graph_.load(node_.inputs[2]) : Tensor();
      const auto pack = prepare(channel_data());
      const auto pack_part = [&](const std::byte* weights, int64_t part, std::byte* to, std::byte* scratch) {
        kernels::Weights source = strides;
        source.data = weights;
        source.bias = static_cast<const std::byte*>(bias.data());
        pack(source, part, to, scratch);
      };
      return backend::WeightStore::hold(
          pack_in_parts(*graph_.constant(node_.inputs[1]), work, lowering_.team, pack_part));
    }));
  }

  bool has_packed_bias() const { return node_.inputs.size() == 3 && mixed_ != Mixed::dynamic; }

  /// Those after the packed weights.
  std::vector<ValueId> epilogue_operands() const {
    std::vector<ValueId> values{epilogue_.residual, epilogue_.offsets, epilogue_.scales, epilogue_.shifts};
    std::erase(values, ir::kNone);
    return values;
  }

  std::unique_ptr<kernels::Operator> with_precision_noted(std::unique_ptr<kernels::Operator> op) const {
    if (lowering_.precision == Precision::fp16 && arithmetic_ == Arithmetic::floats &&
        !lowering_.kernels.has(Arithmetic::halves))
      op->name += " (this CPU has no fp16)";
    return op;
  }

  void add_step(std::unique_ptr<kernels::Operator> op, Binding packed) {
    std::vector<Binding> operands{lowering_.bind(lowering_.result()), lowering_.bind(node_.inputs[0]), packed};
    for (const ValueId value : epilogue_operands()) operands.push_back(lowering_.bind(value));
    lowering_.add_step(with_precision_noted(std::move(op)), std::move(operands));
  }

  void lower_depthwise(const kernels::ConvSpec& spec) {
    const kernels::DepthwisePacking packing(lowering_.kernels, arithmetic_, channels_, spec.window,
                                            spec.weight_zero_point != 0);
    const auto prepare = [&](kernels::ChannelData data) {
      return [&, data = std::move(data)](const kernels::Weights& weights, int64_t, std::byte* to, std::byte*) {
        packing.pack(weights, data, to);
      };
    };
    add_step(kernels::make_depthwise(lowering_.kernels, packing, spec),
             pack_constants(packing, {packing.bytes()}, prepare));
  }

  /// For a packing that takes its panels from the weights and the channel data alone.
  template <class Packing>
  Binding pack_panels(const Packing& packing, const kernels::GemmPacking& panels) {
    const auto prepare = [&](kernels::ChannelData data) {
      return [&, data = std::move(data)](const kernels::Weights& weights, int64_t panel, std::byte* to,
                                         std::byte* scratch) { packing.pack(weights, data, panel, to, scratch); };
    };
    return pack_constants(packing, in_panels(panels, 1, packing.bytes(), packing.scratch_bytes()), prepare);
  }

  void lower_winograd(const kernels::WinogradPacking& packing, const kernels::ConvSpec& spec) {
    add_step(kernels::make_winograd(lowering_.kernels, packing, spec), pack_panels(packing, packing.gemm()));
  }

  /// Bytes that would be multiplied as words are multiplied in runs instead, if their weights are small enough.
  kernels::GemmPacking choose_packing(const kernels::ConvSpec& spec) {
    const kernels::GemmPacking plain = kernels::packing_for(lowering_.kernels, arithmetic_, spec);
    const bool bytes = (mixed_ == Mixed::dynamic || is_byte(data_.dtype())) && is_byte(weights_.dtype());
    if (!bytes || !constant_ || !kernels::may_take_runs(lowering_.kernels, plain, zero_points_)) return plain;
    // A single pixel waits for its weights. Words take twice as long to read, unless they are compact.
    const bool one_pixel = spec.result.rows() * spec.result.width == 1;
    constexpr double kMostShare = 0.95, kMostShareOfCompact = 0.7;
    if ((!one_pixel || plain.is_compact()) &&
        share_of_time_in_runs(lowering_, node_.inputs[1], loaded_) > (one_pixel ? kMostShareOfCompact : kMostShare))
      return plain;
    arithmetic_ = Arithmetic::pairs;
    return kernels::packing_for(lowering_.kernels, arithmetic_, spec);
  }

  void lower_dynamic(const kernels::ConvSpec& spec) {
    using kernels::NibblePacking;
    const kernels::GemmPacking packing = choose_packing(spec);
    if (NibblePacking::suits(lowering_.kernels, packing, spec) &&
        NibblePacking::holds(stored_range(lowering_, node_.inputs[1]))) {
      const NibblePacking nibbles(packing);
      return add_step(kernels::make_dynamic(lowering_.kernels, nibbles, spec), pack_panels(nibbles, packing));
    }
    add_step(kernels::make_dynamic(lowering_.kernels, packing, spec), pack_dense(packing));
  }

  kernels::UnpackedSpec unpacked_spec(const kernels::ConvSpec& spec) const {
    return {spec.input.rows(),
            spec.input.channels,
            channels_,
            {spec.result.row_stride, spec.input.row_stride, weight_strides().k_stride},
            weight_strides().channel_stride};
  }

  bool suits_unpacked(const kernels::ConvSpec& spec) const {
    const bool bare = conv_ == nullptr && node_.inputs.size() == 2 && lowering_.cluster().nodes.size() == 1;
    return bare && !constant_ && arithmetic_ == Arithmetic::floats && spec.input.width == 1 &&
           kernels::is_quicker_unpacked(lowering_.kernels, unpacked_spec(spec));
  }

  void lower_unpacked(const kernels::ConvSpec& spec) {
    kernels::UnpackedSpec unpacked = unpacked_spec(spec);
    const std::array values{lowering_.result(), node_.inputs[0], node_.inputs[1]};
    const Shape batch = graph_.type(node_.output).shape.sub(0, weights_.shape.size() - 2);
    for (int64_t i = 0; i < batch.elements(); ++i) {
      for (const ValueId value : values) unpacked.offsets.push_back(offset_of_repeat(value, i, batch));
    }
    lowering_.add_step(with_precision_noted(kernels::make_unpacked(lowering_.kernels, std::move(unpacked))),
                       {lowering_.bind(values[0]), lowering_.bind(values[1]), lowering_.bind(values[2])});
  }

  void lower_narrow(const kernels::ConvSpec& spec) {
    const kernels::BlockScales scales = block_scales(graph_, node_);
    const kernels::NarrowPacking packing(lowering_.kernels, channels_, spec.input.channels, scales.block,
                                         stored_range(lowering_, node_.inputs[1]));
    const auto prepare = [&](kernels::ChannelData data) {
      return [&, data = std::move(data)](const kernels::Weights& weights, int64_t panel, std::byte* to, std::byte*) {
        packing.pack(weights, data, scales, panel, to);
      };
    };
    add_step(kernels::make_narrow(lowering_.kernels, packing, spec),
             pack_constants(packing, in_panels(packing.floats(), 1, packing.bytes(), 0), prepare));
  }

  /// How far `value` is moved for one group of a convolution, or for one matrix of a batch of this shape.
  int64_t offset_of_repeat(ValueId value, int64_t repeat, const Shape& batch) const {
    const ir::Type& type = graph_.type(value);
    if (conv_ == nullptr)
      return batch.empty() ? 0 : offset_of(repeat, batch, broadcast_strides(type.shape, lowering_.view(value).strides));
    return repeat * (type.shape.back() / groups_) * static_cast<int64_t>(size_of(type.dtype()));
  }

  Binding pack_dense(const kernels::GemmPacking& packing) {
    const Shape batch = conv_ ? Shape{groups_} : weights_.shape.sub(0, weights_.shape.size() - 2);
    const int64_t count = batch.elements();
    std::vector<kernels::Packer::Matrix> matrices;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t group_offset = i * static_cast<int64_t>(weights_.bytes()) / groups_;
      matrices.push_back(
          {conv_ ? group_offset : offset_of_repeat(node_.inputs[1], i, batch), conv_ ? i * (channels_ / groups_) : 0});
    }
    const auto packer = [&](kernels::ChannelData data) {
      return kernels::Packer(packing, weight_strides(), std::move(data), matrices, has_packed_bias());
    };
    if (constant_) {
      const auto prepare = [&](kernels::ChannelData data) {
        return [each = packer(std::move(data))](const kernels::Weights& weights, int64_t part, std::byte* to,
                                                std::byte* scratch) {
          each.pack(weights.data, weights.bias, {part, part + 1}, to, scratch);
        };
      };
      return pack_constants(packing, in_panels(packing, count, count * packing.bytes(), packing.scratch_bytes()),
                            prepare);
    }
    std::vector<Binding> operands{lowering_.add_temporary(count * packing.bytes())};
    for (const ValueId value : std::span(node_.inputs).subspan(1)) operands.push_back(lowering_.bind(value));
    lowering_.add_preparation(std::make_unique<kernels::Packer>(packer(channel_data())), operands);
    return operands[0];
  }

  kernels::ConvSpec one_group(kernels::ConvSpec spec) const {
    for (int64_t* count :
         {&spec.input.channels, &spec.result.channels, &spec.residual.channels, &spec.stage.residual_channels})
      *count /= groups_;
    return spec;
  }

  void lower_dense(const kernels::ConvSpec& spec) {
    const kernels::GemmPacking packing = choose_packing(spec);
    const Shape& result = graph_.type(node_.output).shape;
    const Shape batch = conv_ ? Shape{groups_} : result.sub(0, weights_.shape.size() - 2);
    const Shape matrices = conv_ ? batch : weights_.shape.sub(0, batch.size());
    const Shape packed_strides = broadcast_strides(matrices, dense_strides(matrices, packing.bytes()));
    std::vector<int64_t> offsets;
    for (int64_t i = 0; i < batch.elements(); ++i) {
      offsets.insert(offsets.end(), {offset_of_repeat(lowering_.result(), i, batch),
                                     offset_of_repeat(node_.inputs[0], i, batch), offset_of(i, batch, packed_strides)});
      for (const ValueId value : epilogue_operands()) offsets.push_back(offset_of_repeat(value, i, batch));
    }
    add_step(kernels::make_repeated(kernels::make_conv(lowering_.kernels, packing, spec), std::move(offsets)),
             pack_dense(packing));
  }

  Lowering& lowering_;
  const Graph& graph_;
  const Node& node_;
  const ir::Conv* conv_;
  const ir::Type &data_, &weights_;
  Epilogue epilogue_;
  int64_t channels_, groups_;
  bool constant_;
  Mixed mixed_;
  std::span<const int32_t> zero_points_;
  Arithmetic arithmetic_;
  Tensor loaded_;  ///< Weights that were computed to take a sample, and are kept until they are packed.
};

}  // namespace

const Lowerer kProduct{product_refusal, product_takes_strides, [](Lowering& lowering) { Product(lowering).lower(); }};

}  // namespace dunnock::cpu
