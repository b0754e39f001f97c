#include "api/gemm_shapes.hpp"

#include <numeric>

#include "base/strided.hpp"
#include "base/text.hpp"

namespace dunnock::api {
namespace {

constexpr std::array<const char*, kRoles> kNames{"a", "b", "bias", "c", "out"};
/// Those that have a batch.
constexpr std::array kMatrices{kA, kB, kC, kOut};

/// Axes, and an operand's strides along them.
struct Axes {
  Shape shape, strides;

  /// Takes the last `count` away.
  Axes pop(size_t count) {
    const size_t kept = shape.size() - count;
    const Axes last{shape.sub(kept), strides.sub(kept)};
    *this = {shape.sub(0, kept), strides.sub(0, kept)};
    return last;
  }

  /// The strides that repeat it to fill `target`, as NumPy broadcasts.
  std::optional<Shape> spread_to(const Shape& target) const {
    if (shape.size() > target.size()) return {};
    const size_t added = target.size() - shape.size();
    const auto fits = [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; };
    if (!std::ranges::equal(shape, target.sub(added), fits)) return {};
    return Shape::filled(added, 0) + broadcast_strides(shape, strides);
  }
};

/// An operand with its transposition undone. `rows` is [planes, rows], except in b, where it is [K].
struct Matrices {
  Axes batch, rows, columns;

  Matrices() = default;
  Matrices(const Axes& axes, size_t row_axes, bool transposed, Role role) : batch(axes) {
    require<InputError>(axes.shape.size() > row_axes, "{} must have at least {} dimensions, and its shape is {}",
                        kNames[role], row_axes + 1, axes.shape);
    if (!transposed) columns = batch.pop(1);
    rows = batch.pop(row_axes);
    if (transposed) columns = batch.pop(1);
    if (role != kB && row_axes == 1) rows = {Shape{1} + rows.shape, Shape{0} + rows.strides};
  }
};

/// Two elements of a result must not share a place.
bool overlaps_itself(const Axes& axes) {
  std::vector<std::pair<int64_t, int64_t>> sorted;
  for (size_t axis = 0; axis < axes.shape.size(); ++axis) {
    if (axes.shape[axis] > 1) sorted.emplace_back(axes.strides[axis], axes.shape[axis]);
  }
  std::ranges::sort(sorted);
  int64_t reach = 0;
  for (const auto& [stride, size] : sorted) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

class Arrangement {
 public:
  Arrangement(const GemmViews& views, const GemmOptions& options) : views_(views) {
    const Matrices& a = operands_[kA] = {axes_of(kA), options.input_3d ? 2U : 1U, options.transpose_a, kA};
    const Matrices& b = operands_[kB] = {axes_of(kB), 1, options.transpose_b, kB};
    require<InputError>(a.columns.shape == b.rows.shape,
                        "K is {} in a, whose shape is {}, but {} in b, whose shape is {}", a.columns.shape[0],
                        views[kA]->shape, b.rows.shape[0], views[kB]->shape);
    require<InputError>(!*views[kBias] || views[kBias]->shape == b.columns.shape, "bias must have the shape {}, not {}",
                        b.columns.shape, views[kBias]->shape);
    broadcast_batches();
    const int64_t planes = options.output_planes;
    const int64_t m = a.rows.shape.elements();
    require<InputError>(planes == 0 || (planes > 0 && m % planes == 0), "{} rows cannot be {} output planes", m,
                        planes);
    result_ = batch_ + (planes == 0 ? Shape{m} : Shape{planes, m / planes}) + b.columns.shape;

    const Axes out = *views[kOut] ? axes_of(kOut) : Axes{result_, dense_strides(result_)};
    require<InputError>(out.shape == result_, "out must have the shape {}, not {}", result_, out.shape);
    require<InputError>(result_.elements() == 0 || !overlaps_itself(out), "the strides {} make out {} overlap itself",
                        out.strides, out.shape);
    const std::optional<Shape> c = axes_of(kC).spread_to(result_);
    require<InputError>(c.has_value(), "c has the shape {}, which does not broadcast to {}", views[kC]->shape, result_);
    operands_[kOut] = {out, planes == 0 ? 1U : 2U, false, kOut};
    operands_[kC] = {{result_, c.value_or(Shape{})}, planes == 0 ? 1U : 2U, false, kC};
  }

  GemmShapes cut() {
    if (result_.elements() == 0) return {result_, {}};
    // Whichever side has its rows evenly spaced takes the other's planes.
    if (!regroup({kA}, operands_[kOut].rows.shape)) regroup({kC, kOut}, operands_[kA].rows.shape);
    const int64_t in_rows = operands_[kA].rows.shape[1];
    const int64_t out_rows = operands_[kOut].rows.shape[1];
    const int64_t period = std::lcm(in_rows, out_rows);
    GemmShapes shapes{result_, {}};
    for (int64_t first = 0; first < period;) {
      const int64_t count = std::min(in_rows - first % in_rows, out_rows - first % out_rows);
      shapes.pieces.push_back(piece(first, count, period));
      first += count;
    }
    return shapes;
  }

 private:
  Axes axes_of(Role role) const { return {views_[role]->shape, checked_strides(*views_[role], role)}; }

  void broadcast_batches() {
    const std::array<Shape, 2> own{operands_[kA].batch.shape, operands_[kB].batch.shape};
    batch_ = Shape::filled(std::max(own[0].size(), own[1].size()), 1);
    for (const Shape& shape : own) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != 1) batch_[batch_.size() - shape.size() + axis] = shape[axis];
      }
    }
    for (const Role role : {kA, kB}) {
      const std::optional<Shape> strides = operands_[role].batch.spread_to(batch_);
      require<InputError>(strides.has_value(), "the batches {} of a and {} of b do not broadcast", own[0], own[1]);
      operands_[role].batch = {batch_, strides.value_or(Shape{})};
    }
  }

  /// Gives all of these operands such planes and rows, if their strides allow it.
  bool regroup(std::initializer_list<Role> roles, Shape shape) {
    std::array<Matrices, kRoles> changed = operands_;
    for (const Role role : roles) {
      const std::optional<Shape> strides = reshape_strides(changed[role].rows.shape, changed[role].rows.strides, shape);
      if (!strides) return false;
      changed[role].rows = {shape, *strides};
    }
    operands_ = changed;
    return true;
  }

  /// `count` rows from `first` on, and the same again every `period` rows.
  GemmPiece piece(int64_t first, int64_t count, int64_t period) const {
    GemmPiece piece;
    Shape leading = batch_ + Shape{operands_[kA].rows.shape.elements() / period, count};
    piece.strides[kB] = operands_[kB].batch.strides + Shape{0, 0};
    piece.strides[kBias] = Shape::filled(leading.size(), 0);
    for (const Role role : {kA, kC, kOut}) {
      const auto& [shape, strides] = operands_[role].rows;
      piece.offsets[role] = first / shape[1] * strides[0] + first % shape[1] * strides[1];
      piece.strides[role] = operands_[role].batch.strides + Shape{period / shape[1] * strides[0], strides[1]};
    }
    simplify(leading, piece.strides);
    const auto add_axis = [&](size_t at) {
      leading.insert(at, 1);
      for (Shape& strides : piece.strides) strides.insert(at, 0);
    };
    if (piece.strides[kB].back() != 0) add_axis(leading.size());  // each matrix has a single row
    // One matrix b takes rows along two axes as an image, which is the form that every backend is quickest on.
    const bool one_b = leading.size() <= 2 && piece.strides[kB][0] == 0;
    if (one_b && leading.size() == 2) add_axis(0);

    piece.shapes.fill(leading);
    piece.strides[kB] = piece.strides[kB].sub(0, one_b ? 0 : leading.size() - 1);
    piece.shapes[kB] = {};
    for (size_t axis = 0; axis < piece.strides[kB].size(); ++axis)
      piece.shapes[kB].push_back(piece.strides[kB][axis] == 0 ? 1 : leading[axis]);
    const auto append = [&](Role role, const Axes& axes) {
      piece.shapes[role] = piece.shapes[role] + axes.shape;
      piece.strides[role] = piece.strides[role] + axes.strides;
    };
    append(kB, operands_[kB].rows);
    for (const Role role : kMatrices) append(role, operands_[role].columns);
    piece.shapes[kBias] = views_[kBias]->shape;
    piece.strides[kBias] = axes_of(kBias).strides;
    return piece;
  }

  const GemmViews& views_;
  std::array<Matrices, kRoles> operands_;
  Shape batch_, result_;
};

}  // namespace

Shape checked_strides(const TensorView& view, Role role) {
  const char* name = kNames[role];
  require<InputError>(role > kB || view, "{} is missing", name);
  require<InputError>(std::ranges::all_of(view.shape, [](int64_t dim) { return dim >= 0; }),
                      "{} has the shape {}, with a negative dimension", name, view.shape);
  require<InputError>(!view || view.shape.elements() == 0 || view.data != nullptr, "{} has no data", name);
  require<InputError>(reinterpret_cast<uintptr_t>(view.data) % size_of(view.dtype) == 0, "{} is not aligned for {}",
                      name, view.dtype);
  if (view.strides.empty()) return dense_strides(view.shape);
  require<InputError>(view.strides.size() == view.shape.size(), "{} has the shape {} but the strides {}", name,
                      view.shape, view.strides);
  constexpr int64_t kFarthest = PTRDIFF_MAX / (Shape::kMaxRank * sizeof(int64_t));
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    require<InputError>(view.strides[axis] >= 0 && view.strides[axis] <= kFarthest / (view.shape[axis] + 1),
                        "{} has the strides {}, and one is negative or too large", name, view.strides);
  }
  return view.strides;
}

GemmShapes arrange(const GemmViews& views, const GemmOptions& options) { return Arrangement(views, options).cut(); }

}  // namespace dunnock::api
