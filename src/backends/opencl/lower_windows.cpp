// Depthwise convolution and pooling.
#include <cmath>

#include "backends/opencl/packing.hpp"
#include "ir/quantized.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

/// A mean has a table with an entry for each count, and its sums of 16 bits must fit 32.
constexpr int64_t kLargestPool = int64_t{1} << 15;

/// What the kernels of this file share, once the stage has its lead.
void add_window_step(Lowering& lowering, Kernel& kernel, OutputStage& stage, const std::array<Window, 2>& window,
                     PadMode padding, Meaning meaning, const std::string& type) {
  const ir::Type& input = lowering.input_type(0);
  const Shape& result = lowering.graph.type(lowering.result()).shape;
  const Operand data = lowering.operand(lowering.lead().inputs[0]);
  define_image(kernel, data, result);
  define_window(kernel, window, padding, input.shape);
  define_reader(kernel, "DATA", data, input.element, meaning, type, 4, result[3]);
  kernel.define("SUM4", type + "4");
  kernel.define("CHANNELS", kernel.size(result[3]));
  kernel.define("LINES", kernel.size(result[0] * result[1]));
  stage.emit(4);
  kernel.knobs = {"PIXELS"};
  kernel.offer = [result, window, bytes = 4.0 * static_cast<double>(size_of(data.dtype))](Offers& offers) {
    constexpr double kLoadsAtOnce = 24;
    const Machine& machine = offers.machine;
    const bool shares = window[1].dilation == 1 && window[1].size > window[1].stride && window[1].size <= 7;
    for (const int items : offers.group_sizes()) {
      for (int pixels = 1; pixels <= (shares && !offers.traits.is_cpu ? 4 : 1); ++pixels) {
        const auto taps = static_cast<double>(window[0].size * window[1].size);
        const auto loads = static_cast<double>(window[0].size * ((pixels - 1) * window[1].stride + window[1].size));
        const double instructions = 12 * loads + (4 * pixels + 1) * taps + 40 * pixels + 60;
        const double busy =
            items * std::max({instructions / machine.lanes, (loads * bytes + taps * 16) / machine.near_bytes,
                              (loads / 2 + pixels) * bytes / machine.far_bytes});
        const int64_t count = result[0] * result[1] * ceil_div(result[2], pixels) * ceil_div(result[3], 4);
        offers.add({{pixels}, items}, ceil_div(count, items), 0,
                   {busy, std::ceil((loads + taps) / kLoadsAtOnce) * machine.latency, 40 + 16 * pixels});
      }
    }
  };
  lowering.add_step(std::move(kernel));
}

Refusal pool_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const auto& pool = std::get<ir::Pool>(node.op);
  const Element& input = graph.type(node.inputs[0]).element;
  if (!is_float(input.dtype()) && !ir::is_summable(input)) return text("it has no kernel that pools {}", input);
  const bool fits = pool.window[0].size <= kLargestPool / pool.window[1].size;
  return fits ? window_refusal(pool.window) : text("its windows have up to {} taps", kLargestPool);
}

void define_mean(Lowering& lowering, Kernel& kernel, const ir::Pool& pool) {
  const ir::Type& input = lowering.input_type(0);
  const Element& result = input.element.quantized() ? lowering.graph.type(lowering.lead().output).element : DType::f32;
  std::vector<float> factors;
  for (int64_t count = 0; count <= pool.window[0].size * pool.window[1].size; ++count)
    factors.push_back(ir::sum_multiplier(input.element, count, result));
  kernel.define("FACTORS", kernel.pointer(lowering.add_constant(factors), "float"));
  kernel.define("COUNTED_TOP", kernel.size(-pool.counted[0]));
  kernel.define("COUNTED_BOTTOM", kernel.size(input.shape[1] + pool.counted[1]));
  kernel.define("COUNTED_LEFT", kernel.size(-pool.counted[2]));
  kernel.define("COUNTED_RIGHT", kernel.size(input.shape[2] + pool.counted[3]));
}

void lower_pool(Lowering& lowering) {
  const auto& pool = std::get<ir::Pool>(lowering.lead().op);
  const Element& input = lowering.input_type(0).element;
  const bool mean = pool.kind == Reduction::mean;
  const std::string type = input.quantized() ? "int" : "float";
  Kernel kernel = lowering.make_kernel(text("{} pool", pool.kind), {cl::window});
  OutputStage stage(lowering, kernel);
  kernel.define("ACCUMULATE", mean ? "SUM_OF" : "MAX_OF");
  if (mean) {
    kernel.define("IDENTITY", "0");
    define_mean(lowering, kernel, pool);
    input.quantized() ? stage.lead_scaled("float", "lead") : stage.lead_real("lead");
  } else {
    kernel.define("IDENTITY", input.quantized() ? text("({})", range_of(input.dtype()).lo) : "(-INFINITY)");
    stage.lead_stored(type, "lead");
  }
  add_window_step(lowering, kernel, stage, pool.window, PadMode::constant, mean ? Meaning::steps : Meaning::stored,
                  type);
}

}  // namespace

void lower_depthwise(Lowering& lowering) {
  const auto& conv = std::get<ir::Conv>(lowering.lead().op);
  const ir::Type& data = lowering.input_type(0);
  const ir::Type& weights = lowering.input_type(1);
  const bool integer = data.element.quantized();
  const Packing packing{integer ? Arithmetic::wide : Arithmetic::floats, false, 1, weights.shape.sub(1).elements(),
                        weights.shape[0]};
  const std::string type = !integer                                                         ? "float"
                           : sums_fit_32_bits(data.dtype(), weights.dtype(), packing.terms) ? "int"
                                                                                            : "long";
  Kernel kernel = lowering.make_kernel("depthwise " + type, {cl::window});
  kernel.define("WEIGHTS", kernel.pointer(pack_weights(lowering, packing), "uint4"));
  kernel.define("WORDS", packing.words());
  kernel.define("IDENTITY", "0");
  kernel.define("ACCUMULATE(x, w, sum)",
                integer ? text("(x * convert_{}4(as_int4(w)) + sum)", type) : "MULTIPLY_ADD(x, as_float4(w), sum)");
  OutputStage stage(lowering, kernel);
  finish_sums(lowering, kernel, stage, type);
  add_window_step(lowering, kernel, stage, conv.window, conv.padding, Meaning::steps, type);
}

Refusal window_refusal(const std::array<Window, 2>& window) {
  constexpr int64_t kFurthest = int64_t{1} << 24;
  const auto fits = [](const Window& w) {
    return std::max({w.extent(), w.stride, w.dilation, w.before, w.after}) <= kFurthest;
  };
  return std::ranges::all_of(window, fits) ? Refusal() : "its window reaches too far";
}

void define_image(Kernel& kernel, const Operand& image, const Shape& result) {
  kernel.define("IMAGE_STEP", kernel.size(image.strides[0]));
  kernel.define("Y_STEP", kernel.size(image.strides[1]));
  kernel.define("X_STEP", kernel.size(image.strides[2]));
  kernel.define("OUT_HEIGHT", kernel.size(result[1]));
  kernel.define("OUT_WIDTH", kernel.size(result[2]));
}

void define_window(Kernel& kernel, const std::array<Window, 2>& window, PadMode padding, const Shape& input) {
  for (const auto& [axis, along] : {std::pair{"Y", window[0]}, {"X", window[1]}}) {
    kernel.define(text("TAPS_{}", axis), along.size);
    kernel.define(text("STRIDE_{}", axis), along.stride);
    kernel.define(text("DILATION_{}", axis), along.dilation);
  }
  kernel.define("PADDING", static_cast<int>(padding));
  kernel.define("TOP", kernel.size(window[0].before));
  kernel.define("LEFT", kernel.size(window[1].before));
  kernel.define("HEIGHT", kernel.size(input[1]));
  kernel.define("WIDTH", kernel.size(input[2]));
}

const Lowerer kPool{pool_refusal, any_strides, lower_pool};

}  // namespace dunnock::opencl
