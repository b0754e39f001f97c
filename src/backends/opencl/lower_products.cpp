// Matrix products and dense convolutions.
#include "backends/opencl/gemm_tilings.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

Refusal product_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const Element& data = graph.type(node.inputs[0]).element;
  const Element& weights = graph.type(node.inputs[1]).element;
  const bool floats = (data == DType::f32 || data == DType::f16) && weights.real() &&
                      (node.inputs.size() == 2 || graph.type(node.inputs[2]).element.real());
  const auto* conv = std::get_if<ir::Conv>(&node.op);
  if (floats || has_integer_sums(graph, node)) return conv ? window_refusal(conv->window) : Refusal();
  return text("it has no kernel that multiplies {} by {}", data, weights);
}

// Terms that are far apart are loaded one by one, each time that a tile needs them. A copy does that once.
bool product_takes_strides(const Graph& graph, const Node& lead, ValueId value, const Shape& strides) {
  constexpr int64_t kFewTerms = 4;
  constexpr int64_t kFewElements = 4096;
  const ir::Type& type = graph.type(value);
  return value != lead.inputs[0] || std::cmp_equal(strides.back(), size_of(type.dtype())) ||
         type.shape.back() <= kFewTerms || type.shape.elements() <= kFewElements;
}

class Product {
 public:
  explicit Product(Lowering& lowering)
      : lowering_(lowering),
        node_(lowering.lead()),
        conv_(std::get_if<ir::Conv>(&node_.op)),
        data_type_(lowering.input_type(0)),
        weight_type_(lowering.input_type(1)),
        result_(lowering.graph.type(node_.output).shape),
        data_(lowering.operand(node_.inputs[0])),
        constant_(lowering.graph.constant(node_.inputs[1]) != nullptr),
        batch_axes_(conv_ ? 0 : weight_type_.shape.size() - 2),
        groups_(conv_ ? conv_->groups : 1),
        windowed_(conv_ && !is_pointwise(conv_->window)),
        packing_(choose_packing()),
        kernel_(lowering.make_kernel(name(), {cl::gemm})) {}

  void lower() {
    const int64_t batches = conv_ ? groups_ : result_.sub(0, batch_axes_).elements();
    const int64_t rows = result_.sub(batch_axes_, result_.size() - 1).elements();
    kernel_.define("ROWS", kernel_.size(rows));
    kernel_.define("COLUMNS", weight_number(packing_.columns));
    kernel_.define("TERMS", weight_number(packing_.terms));
    kernel_.define("BATCHED", batches > 1);
    kernel_.define("BATCH_ROWS", conv_ ? "0" : "ROWS");
    kernel_.define("BATCH_COLUMNS", conv_ ? "COLUMNS" : "0");
    define_arithmetic();
    const int64_t piece = define_data();
    OutputStage stage(lowering_, kernel_);
    finish_sums(lowering_, kernel_, stage, sum_type(), define_weights(stage));
    stage.emit(result_.size() - 1, 4, packing_.columns);
    const int64_t pieces = 4 * terms_in_word(packing_.arithmetic) / piece;
    const bool whole_chunks = pieces == 1 && piece * size_of(data_.dtype) == 16;
    offer_gemm_tilings(kernel_,
                       {packing_, batches, rows, pieces, windowed_, whole_chunks && lowering_.traits.matrix_units});
    lowering_.add_step(std::move(kernel_));
  }

 private:
  Packing choose_packing() const {
    const int64_t terms = conv_ ? weight_type_.shape.sub(1).elements() : data_type_.shape.back();
    const Factors factors = lowering_.factors();
    Arithmetic arithmetic = factors == Factors::halves ? Arithmetic::halves : Arithmetic::floats;
    if (data_type_.element.quantized())
      arithmetic =
          sums_fit_32_bits(data_type_.dtype(), weight_type_.dtype(), terms) ? Arithmetic::bytes : Arithmetic::wide;
    const bool bytes = arithmetic == Arithmetic::bytes;
    return {arithmetic,
            lowering_.traits.matrix_units && (bytes || (arithmetic != Arithmetic::wide && factors != Factors::floats)),
            conv_ ? groups_ : weight_type_.shape.sub(0, batch_axes_).elements(),
            terms,
            result_.back() / groups_,
            bytes ? data_type_.element.zero_point() - byte_shift(data_type_.dtype()) : 0};
  }

  std::string name() const {
    const char* kind =
        std::array{packing_.mma ? "f16 pairs" : "f32", "f16", "i8", "wide"}[static_cast<size_t>(packing_.arithmetic)];
    return text("{} {}{}", windowed_ ? "conv" : "gemm", kind, packing_.mma ? " mma" : "");
  }

  std::string sum_type() const {
    return packing_.arithmetic == Arithmetic::bytes  ? "int"
           : packing_.arithmetic == Arithmetic::wide ? "long"
                                                     : "float";
  }

  std::string weight_number(int64_t value) { return constant_ ? kernel_.fixed(value) : kernel_.size(value); }

  void define_arithmetic() {
    const bool mixed = is_byte(data_type_.dtype()) || is_byte(weight_type_.dtype());
    const char* kind = std::array{packing_.mma ? "halves" : "floats", "halves", "bytes",
                                  mixed ? "mixed" : "wide"}[static_cast<size_t>(packing_.arithmetic)];
    kernel_.define("ARITHMETIC", static_cast<int>(packing_.arithmetic));
    kernel_.define("MMA", packing_.mma);
    kernel_.define("MULTIPLY", text("{}_{}", packing_.mma ? "mma" : "multiply", kind));
    kernel_.define("SUM4", sum_type() + "4");
  }

  /// Returns how many elements each load takes.
  int64_t define_data() {
    const auto size = static_cast<int64_t>(size_of(data_.dtype));
    const int64_t channels = data_type_.shape.back() / groups_;
    const int64_t piece = data_.piece(std::min(4 * terms_in_word(packing_.arithmetic), 16 / size), channels);
    const bool bytes = packing_.arithmetic == Arithmetic::bytes;
    const int32_t zero = data_type_.element.zero_point();
    const uint32_t fill = size == 1 ? (zero & 0xFFU) * 0x01010101U : (zero & 0xFFFFU) * 0x00010001U;
    kernel_.define("DATA", kernel_.pointer(data_.place, memory_type(data_.dtype)));
    kernel_.define("DATA_TYPE", memory_type(data_.dtype));
    kernel_.define("DATA_BYTES", size);
    kernel_.define("PIECE", piece);
    kernel_.define("DATA_ZERO",
                   data_type_.element.quantized() ? kernel_.fixed(bytes ? packing_.data_zero : zero) : "0");
    kernel_.define("FILL", data_type_.element.quantized() ? text("as_uint({})", kernel_.fixed(fill)) : "0u");
    kernel_.define("FLIP", bytes && data_.dtype == DType::u8 ? "0x80808080u" : "0u");
    const int64_t term_step = data_.strides.back();
    kernel_.define("TERM_STEP", term_step == 1 ? "1" : kernel_.size(term_step));
    kernel_.define("DATA_BATCH(i)",
                   conv_ ? kernel_.offset_of("i", {groups_}, {channels * term_step})
                         : kernel_.offset_of("i", result_.sub(0, batch_axes_), data_.strides.sub(0, batch_axes_)));
    kernel_.define("WINDOW", windowed_);
    std::optional<Shape> row_step;
    if (windowed_) {
      kernel_.define("CHANNELS", weight_number(channels));
      define_image(kernel_, data_, result_);
      define_window(kernel_, conv_->window, conv_->padding, data_type_.shape);
    } else {
      const size_t end = result_.size() - 1;
      const Shape rows = result_.sub(batch_axes_, end);
      const Shape strides = data_.strides.sub(batch_axes_, end);
      kernel_.define("DATA_ROW(i)", kernel_.offset_of("i", rows, strides));
      row_step = reshape_strides(rows, strides, {rows.elements()});
    }
    kernel_.define("EVEN_ROWS", row_step.has_value());
    kernel_.define("ROW_STEP", row_step ? kernel_.size((*row_step)[0]) : "0");
    return piece;
  }

  /// Offsets and steps are in chunks.
  void define_weights(Place place, const Shape& batch_strides, int64_t panel_step, const std::string& word_step) {
    kernel_.define("WEIGHTS", kernel_.pointer(place, "uint4"));
    kernel_.define("CONSTANT_WEIGHTS", constant_);
    kernel_.define("WEIGHT_BATCH(i)",
                   kernel_.offset_of("i", conv_ ? Shape{groups_} : result_.sub(0, batch_axes_), batch_strides));
    kernel_.define("PANEL_STEP", weight_number(panel_step));
    kernel_.define("WORD_STEP", word_step);
  }

  /// Float32 weights that change from run to run are used where they lie, if their rows are whole chunks.
  bool define_plain_weights() {
    const auto* matmul = std::get_if<ir::MatMul>(&node_.op);
    if (constant_ || !matmul || matmul->transpose_b || packing_.arithmetic != Arithmetic::floats) return false;
    const Operand weights = lowering_.operand(node_.inputs[1]);
    if (weights.dtype != DType::f32 || packing_.terms % 4 != 0 || weights.piece(4, packing_.columns) != 4 ||
        std::ranges::min(weights.strides) < 0)
      return false;
    Shape strides = weights.strides;
    for (int64_t& stride : strides) stride /= 4;
    define_weights(weights.place, strides.sub(0, batch_axes_), kPanelColumns / 4, kernel_.size(strides[batch_axes_]));
    return true;
  }

  /// Returns what is to be taken from each sum, or nothing.
  std::string define_weights(OutputStage& stage) {
    if (define_plain_weights()) return {};
    const Place packed = pack_weights(lowering_, packing_);
    const Shape matrices = conv_ ? Shape{groups_} : weight_type_.shape.sub(0, batch_axes_);
    const auto matrix_strides = [&](int64_t unit) {
      return broadcast_strides(matrices, dense_strides(matrices, unit));
    };
    define_weights(packed, matrix_strides(packing_.matrix_bytes() / 16), packing_.words() * kPanelColumns / 4,
                   packing_.mma ? "32" : "8");
    if (constant_) {
      kernel_.weights = packed;
      kernel_.weight_bytes = packing_.offsets_at();
    }
    if (packing_.arithmetic != Arithmetic::bytes) return {};
    define_weight_zeros();
    if (packing_.data_zero == 0) return {};
    const Shape rows = Shape::filled(result_.size() - batch_axes_ - 1, 0);
    return stage.side({{packed.storage, packing_.offsets_at()},
                       DType::i32,
                       (conv_ ? Shape{} : matrix_strides(packing_.columns)) + rows + Shape{1}});
  }

  void define_weight_zeros() {
    std::vector<int32_t> zeros = weight_type_.element.quantization()->zero_points;
    for (int32_t& zero : zeros) zero -= byte_shift(weight_type_.dtype());
    if (std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)) {
      if (zeros[0] != 0) kernel_.define("WEIGHT_ZEROS(column)", text("((int4){})", kernel_.fixed(zeros[0])));
      return;
    }
    zeros.resize(zeros.size() + 3);
    kernel_.define("WEIGHT_ZEROS(column)",
                   text("vload4(0, {} + (column))", kernel_.pointer(lowering_.add_constant(zeros), "int")));
  }

  Lowering& lowering_;
  const Node& node_;
  const ir::Conv* conv_;
  const ir::Type &data_type_, &weight_type_;
  const Shape& result_;
  Operand data_;
  bool constant_;
  size_t batch_axes_;
  int64_t groups_;
  bool windowed_;
  Packing packing_;
  Kernel kernel_;
};

void lower_product(Lowering& lowering) {
  if (is_depthwise(lowering.graph, lowering.lead())) return lower_depthwise(lowering);
  Product(lowering).lower();
}

}  // namespace

const Lowerer kProduct{product_refusal, product_takes_strides, lower_product};

}  // namespace dunnock::opencl
