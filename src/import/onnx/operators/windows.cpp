#include "import/onnx/operators/windows.hpp"

#include "ops/indexing.hpp"

namespace dunnock::import::onnx {

AutoPad auto_pad_of(const Call& c) {
  if (c.word("auto_pad", "").empty()) return AutoPad::none;
  return static_cast<AutoPad>(c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

ops::Windows declared_windows(const Call& c, const Shape& sizes) {
  const size_t rank = sizes.size();
  const auto entry = [&](const char* name, size_t count, size_t i, int64_t least) {
    const Ints& list = c.list(name).ints;
    require(list.empty() || list.size() == count, "{} has {} entries, and needs {}", name, list.size(), count);
    return list.empty() ? least : checked_size(name, list[i], least);
  };
  ops::Windows windows;
  for (size_t i = 0; i < rank; ++i) {
    windows.push_back({checked_size("a window's size", sizes[i]), entry("strides", rank, i, 1),
                       entry("dilations", rank, i, 1), entry("pads", 2 * rank, i, 0),
                       entry("pads", 2 * rank, rank + i, 0)});
  }
  return windows;
}

ops::Windows windows_over(const Call& c, Value x, const Shape& sizes) {
  require(!sizes.empty() && std::ssize(sizes) + 2 == x.rank(), "a window of {} does not fit an input of rank {}", sizes,
          x.rank());
  ops::Windows windows = declared_windows(c, sizes);
  const AutoPad padding = auto_pad_of(c);
  for (size_t i = 0; i < windows.size() && padding != AutoPad::none; ++i) {
    windows[i].before = windows[i].after = 0;
    if (padding != AutoPad::valid)
      windows[i] = ops::pad_same(windows[i], x.shape()[i + 1], padding == AutoPad::same_lower);
  }
  return windows;
}

Value window_contents(Value x, const ops::Windows& windows) {
  const Value flat = ops::reshape(x, {x.dim(0), spatial_shape(x).elements(), x.dim(-1)});
  return ops::gather(ops::pad_axis(flat, 1, 0, 1), window_positions(x.graph(), spatial_shape(x), windows), 1);
}

Value window_positions(Graph& graph, const Shape& image, const ops::Windows& windows) {
  const Value outside = ops::scalar(graph, static_cast<double>(image.elements()), DType::i64);
  Value positions = ops::reshape(ops::iota(graph, image.elements()), image);
  Shape outputs;
  Shape taps;
  // Each round takes the first axis that is left, and puts its outputs after the others and its taps at the end.
  for (const ops::Window& window : windows) {
    const int64_t axis = std::ssize(outputs);
    outputs.push_back(window.outputs(positions.dim(axis)));
    taps.push_back(window.size);
    const Value starts = ops::unsqueeze(ops::iota(graph, outputs.back()) * static_cast<double>(window.stride), {1});
    const Value covered = starts + ops::iota(graph, window.size) * static_cast<double>(window.dilation);
    const Value padded = ops::pad_axis(positions, axis, window.before, window.after, outside);
    positions = ops::move_axis(ops::gather(padded, covered, axis), axis + 1, -1);
  }
  return ops::reshape(positions, outputs + Shape{taps.elements()});
}

}  // namespace dunnock::import::onnx
