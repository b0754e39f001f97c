// Non-max suppression, and the decoding of an SSD's boxes.
#include <algorithm>
#include <array>

#include "import/tflite/operators/custom_options.hpp"
#include "import/tflite/operators/table.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::tflite {
namespace {

/// V4 gives (indices, count). V5 takes a sigma as well, and gives (indices, scores, count).
template <bool kSoft>
Results suppress(const Call& op) {
  Graph& graph = op.graph();
  const auto number = [&](size_t i) { return ops::reshape(op[i], {}); };
  const Value thresholds = ops::stack(std::array{number(3), number(4), kSoft ? number(5) : ops::scalar(graph, 0)}, 0);
  const Value kept = graph.add(ir::Suppress{.limit = op.integer(2), .iou_inclusive = true},
                               {ops::unsqueeze(op[0], {0}), ops::unsqueeze(op[1], {0, 1}), thresholds});
  const auto result = [&](int i) { return ops::squeeze(kept.result(i), {0, 1}); };
  return kSoft ? Results{result(0), result(1), result(2)} : Results{result(0), result(2)};
}

/// Boxes that are (y, x, height, width) relative to anchors of that form, as corners.
Value decode_boxes(Value encoded, Value anchors, const NamedOptions& options) {
  const auto pair = [](Value x, int64_t first) { return ops::slice(x, -1, {first, first + 2}); };
  const auto scales = [&](const char* y, const char* x) {
    return ops::constant(encoded.graph(), std::vector{options.real(y), options.real(x)});
  };
  const Value centres = pair(encoded, 0) / scales("y_scale", "x_scale") * pair(anchors, 2) + pair(anchors, 0);
  const Value halves = ops::unary(Fn::exp, pair(encoded, 2) / scales("h_scale", "w_scale")) * 0.5 * pair(anchors, 2);
  return ops::concat(std::array{centres - halves, centres + halves}, -1);
}

/// Lists [batch, places]. Each of the `count` [batch] detections takes `width` places.
struct Detections {
  Value anchors, classes, scores, count;
  int64_t width = 1;
};

/// Whether each of `size` places, on a new last axis, is below its count.
Value within(Value counts, int64_t size) {
  return ops::binary(Fn::less, ops::iota(counts.graph(), size, DType::i32), ops::unsqueeze(counts, {-1}));
}

Value suppress_boxes(Value boxes, Value scores, int64_t limit, const NamedOptions& options) {
  const std::vector thresholds{options.real("nms_iou_threshold"), options.real("nms_score_threshold"), 0.0F};
  return boxes.graph().add(ir::Suppress{.limit = limit, .score_inclusive = true},
                           {boxes, ops::dequantize(scores), ops::constant(boxes.graph(), thresholds)});
}

/// Suppresses by each anchor's best score, and reports the best few classes of the anchors that are kept.
Detections detect_by_anchor(Value boxes, Value scores, int64_t limit, int64_t per_anchor, const NamedOptions& options) {
  const int64_t batch = scores.dim(0);
  const Value best = ops::unsqueeze(ops::reduce(Reduction::max, scores, {2}, false), {1});
  const Value kept = suppress_boxes(boxes, best, limit, options);
  const Value anchors = ops::squeeze(kept, {1});
  const int64_t known = std::min(per_anchor, scores.dim(2));
  const auto [top, classes] = ops::top_k(ops::dequantize(ops::gather(scores, anchors, 1, 1)), known);
  const auto flat = [&](Value x) {
    return ops::reshape(ops::pad_axis(x, 2, 0, per_anchor - known), {batch, limit * per_anchor});
  };
  return {flat(ops::broadcast_to(ops::unsqueeze(anchors, {2}), top.shape())), flat(classes), flat(top),
          ops::squeeze(kept.result(2), {1}), per_anchor};
}

/// Suppresses within each class, and reports the best of all that are kept.
Detections detect_by_class(Value boxes, Value scores, int64_t limit, const NamedOptions& options) {
  constexpr int64_t kDefaultPerClass = 100;
  const int64_t per_class = std::min(options.integer("detections_per_class", kDefaultPerClass), limit);
  require(per_class > 0, "it keeps {} detections per class", per_class);
  const Value kept = suppress_boxes(boxes, ops::swap_axes(scores, 1, 2), per_class, options);
  const Value counts = kept.result(2);
  const Shape flat{scores.dim(0), scores.dim(2) * per_class};
  const Value ranked =
      ops::select(within(counts, per_class), kept.result(1), ops::scalar(kept.graph(), -ops::kInfinity));
  const auto [top, places] = ops::top_k(ops::reshape(ranked, flat), std::min(limit, flat[1]));
  return {ops::gather(ops::reshape(kept, flat), places, 1, 1), places / static_cast<double>(per_class), top,
          ops::binary(Fn::min, ops::reduce(Reduction::sum, counts, {1}, false), static_cast<double>(limit))};
}

/// (box encodings, class scores, anchors) gives (boxes, classes, scores, count), padded with zeros.
Results postprocess(const Call& op) {
  const NamedOptions options(op);
  const int64_t limit = options.integer("max_detections");
  const int64_t per_anchor = options.integer("max_classes_per_detection");
  const int64_t classes = options.integer("num_classes");
  require(op[0].rank() == 3 && op[0].dim(2) >= 4 && op[1].rank() == 3 && op[2].shape() == Shape{op[0].dim(1), 4},
          "boxes of {}, scores of {} and anchors of {} do not fit", op[0].shape(), op[1].shape(), op[2].shape());
  require(limit > 0 && per_anchor > 0 && classes > 0 && classes <= op[1].dim(2),
          "it cannot report {} detections of {} out of {} classes", limit, per_anchor, classes);

  const Value boxes = decode_boxes(op[0], op[2], options);
  const Value scores = ops::slice(op[1], 2, {.start = -classes});  // Without the background.
  const Detections found = options.flag("use_regular_nms")
                               ? detect_by_class(boxes, scores, limit, options)
                               : detect_by_anchor(boxes, scores, limit, per_anchor, options);
  const Value valid = within(found.count * static_cast<double>(found.width), found.scores.dim(1));
  const auto padded = [&](Value x, Value where) {
    const Value kept = ops::select(where, ops::convert(x, DType::f32), ops::scalar(op.graph(), 0));
    return ops::pad_axis(kept, 1, 0, limit * per_anchor - kept.dim(1));
  };
  return {padded(ops::gather(boxes, found.anchors, 1, 1), ops::unsqueeze(valid, {2})), padded(found.classes, valid),
          padded(found.scores, valid), found.count};
}

}  // namespace

Rows detection_operators() {
  return {
      {Code::NON_MAX_SUPPRESSION_V4, suppress<false>},
      {Code::NON_MAX_SUPPRESSION_V5, suppress<true>},
      {"TFLite_Detection_PostProcess", postprocess},
  };
}

}  // namespace dunnock::import::tflite
