#include "kernels/map.hpp"

#include "base/numbers.hpp"
#include "kernels/blocks.hpp"
#include "kernels/map_program.hpp"

namespace dunnock::kernels {
namespace {

constexpr int64_t kWidestElement = 8;

/// What a function costs, in multiples of an addition.
double cost_of(Fn fn) {
  const bool simple = fn == Fn::hard_swish || fn == Fn::hard_sigmoid;
  return info_of(fn).domain == Domain::real || fn == Fn::div || fn == Fn::pow ? (simple ? 3 : 8) : 1;
}

Space space_of(const MapSpec& spec) {
  std::vector<Shape> strides;
  std::vector<int64_t> sizes;
  for (const MapOperand& operand : spec.operands) {
    strides.push_back(operand.strides);
    sizes.push_back(static_cast<int64_t>(size_of(operand.dtype)));
  }
  return {spec.shape, std::move(strides), sizes};
}

template <class To, class From>
void cast_all(const From* from, int64_t count, void* to) {
  std::transform(from, from + count, static_cast<To*>(to), [](From x) { return cast<To>(x); });
}

/// Runs a program a row at a time, or on all the rows of a block as one if that is as easy or they are short.
class Map final : public Operator {
 public:
  Map(const Kernels& kernels, MapSpec spec)
      : routines_(*kernels.routines), space_(space_of(spec)), spec_(std::move(spec)), columns_(space_.shape().back()) {
    space_.describe(*this);
    const size_t count = spec_.operands.size();
    flat_ = true;
    // The longer the program, the more it gains from long runs, and the less a copy matters.
    const int64_t short_rows = (spec_.program.size() > 2 ? 16 : 4) * kernels.lanes;
    for (size_t i = 0; i < count && columns_ >= short_rows; ++i) {
      const bool joins = down(i) == columns_ * across(i) || (down(i) == 0 && columns_ <= kBlock);
      flat_ = flat_ && joins;
    }
    std::vector<MapPort> ports;
    for (size_t i = 0; i < count; ++i) ports.push_back(choose_route(i));
    program_ = compile(spec_.program, ports);
    only_widens_ = spec_.operands.size() == 2 && spec_.operands[0].dtype == DType::f32 && routes_[1] == Route::copied &&
                   !is_map_type(spec_.operands[1].dtype) && program_.steps.size() == 2 &&
                   program_.steps[0].op == MapOp::load;
    only_calls_ = program_.steps.size() == 2 && program_.steps[0].op >= MapOp::call && period_ == 0 &&
                  program_.steps[1].op == MapOp::store;
    scratch_bytes = (program_.slots - count) * kMapRun * kLaneBytes + count * kOwnBytes + kBlock * kWidestElement;

    double cost = static_cast<double>(count);
    for (const MapInstruction& instruction : spec_.program) {
      name += text("{}{}", name.empty() ? "" : "+", instruction.fn);
      cost += cost_of(instruction.fn) + (instruction.rounding ? 2 : 0);
    }
    nanoseconds = static_cast<double>(spec_.shape.elements()) * cost * 1.3 / kernels.float_rate;
  }

  void run(const Call& call) const override {
    const size_t count = spec_.operands.size();
    std::array<MapSlot, kMostMapSlots> slots;
    std::byte* const spare = call.scratch + count * kOwnBytes;
    for (size_t i = count; i < program_.slots; ++i)
      slots[i] = {spare + kBlock * kWidestElement + (i - count) * kMapRun * kLaneBytes};
    std::array<const std::byte*, kMostOperands> repeated{};  // the row that each pattern was made of
    for_each_block(space_, call, block_, [&](auto plane_of, Block block) {
      if (only_widens_) {
        std::byte* const dense = block.place(plane_of(0), kLaneBytes, call.scratch);
        return block.scatter(plane_of(0), kLaneBytes, lanes_of(1, plane_of(1), block, dense, spare));
      }
      for (size_t i = 1; i < count; ++i) {
        const Plane from = plane_of(i);
        if (routes_[i] != Route::pattern || std::exchange(repeated[i], from.data) != from.data)
          slots[i] = fetch(i, from, block, call.scratch + i * kOwnBytes, spare);
      }
      const Plane to = plane_of(0);
      const int64_t size = size_of_operand(0);
      const int32_t step = is_map_type(spec_.operands[0].dtype) ? static_cast<int32_t>(size) : int32_t{kLaneBytes};
      slots[0] = routes_[0] == Route::direct ? MapSlot{to.data, to.row_stride, step}
                                             : MapSlot{call.scratch, block.columns * step, step};
      compute(slots.data(), flat_ && block.columns >= columns_ ? Block{1, block.size()} : block);
      if (routes_[0] == Route::direct) return;
      std::byte* dense = call.scratch;
      if (!is_map_type(spec_.operands[0].dtype)) {
        dense = block.place(to, size, spare);
        with_storage(spec_.operands[0].dtype,
                     [&]<class T>(T) { cast_all<T>(reinterpret_cast<float*>(call.scratch), block.size(), dense); });
      }
      block.scatter(to, size, dense);
    });
  }

 private:
  /// How an operand gets to or from the interpreter.
  enum class Route : uint8_t {
    direct,
    one,      ///< Each row has one value.
    pattern,  ///< The rows are joined, and all the same: the interpreter goes round one of them.
    copied,
  };
  /// Each operand's own scratch.
  static constexpr int64_t kOwnBytes = (2 * kBlock + kMapRun) * kLaneBytes;

  int64_t down(size_t i) const { return space_.stride(i, space_.shape().size() - 2); }
  int64_t across(size_t i) const { return space_.stride(i, space_.shape().size() - 1); }
  int64_t size_of_operand(size_t i) const { return static_cast<int64_t>(size_of(spec_.operands[i].dtype)); }

  MapPort choose_route(size_t i) {
    const auto& [dtype, strides, scaling] = spec_.operands[i];
    const bool one_row = space_.shape()[space_.shape().size() - 2] == 1;
    const bool dense = across(i) == size_of_operand(i) && (!flat_ || one_row || down(i) == columns_ * across(i));
    const bool constant = across(i) == 0 && (!flat_ || one_row || down(i) == 0);
    Route& route = routes_[i];
    route = dense && is_map_type(dtype)                  ? Route::direct
            : i > 0 && constant                          ? Route::one
            : i > 0 && flat_ && !one_row && down(i) == 0 ? Route::pattern
                                                         : Route::copied;
    if (route == Route::pattern) period_ = columns_;
    if (route == Route::copied) block_ = kBlock;
    if (route == Route::one && !flat_) block_ = std::min(block_, kBlock * columns_);
    const bool as_lanes = route == Route::one || route == Route::pattern || !is_map_type(dtype);
    MapPort port{as_lanes && dtype != DType::i32 ? DType::f32 : dtype, scaling, route == Route::one};
    if (is_byte(dtype) || dtype == DType::i16)
      port.reach = static_cast<double>(range_of(dtype).hi - range_of(dtype).lo) * scaling.scale;
    return port;
  }

  /// A block's elements, dense, as floats or int32.
  std::byte* lanes_of(size_t i, const Plane& from, Block block, std::byte* own, std::byte* spare) const {
    const auto& [dtype, strides, scaling] = spec_.operands[i];
    if (dtype == DType::f32 || dtype == DType::i32) return block.gather(from, kLaneBytes, own);
    routines_.to_floats(block.gather(from, size_of_operand(i), spare), dtype, scaling, block.size(),
                        reinterpret_cast<float*>(own));
    return own;
  }

  MapSlot fetch(size_t i, const Plane& from, Block block, std::byte* own, std::byte* spare) const {
    const auto size = static_cast<int32_t>(size_of_operand(i));
    switch (routes_[i]) {
      case Route::direct: return {from.data, from.row_stride, size};
      case Route::one: {
        const bool varies = !flat_ && from.row_stride != 0;
        return {lanes_of(i, from, {varies ? block.rows : 1, 1}, own, spare), varies ? kLaneBytes : 0};
      }
      case Route::pattern: {
        const int64_t bytes = columns_ * kLaneBytes;
        std::byte* const row = lanes_of(i, from, {1, columns_}, own, spare);
        const int64_t made = row == own ? 1 : 0;
        copy_plane({own + made * bytes, 0, bytes}, {row, 0, 0}, 1, 1 + ceil_div(kMapRun, columns_) - made, bytes);
        return {own, 0, kLaneBytes, true};
      }
      default:
        if (is_map_type(spec_.operands[i].dtype)) return {block.gather(from, size, own), block.columns * size, size};
        return {lanes_of(i, from, block, own, spare), block.columns * kLaneBytes, kLaneBytes};
    }
  }

  void compute(const MapSlot* slots, Block block) const {
    const std::vector<MapStep>& steps = program_.steps;
    if (!only_calls_)
      return routines_.map({steps.data(), steps.data() + steps.size(), slots, block.rows, block.columns, period_});
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t first = 0; first < block.columns; first += kBlock) {
        const auto at = [&](size_t i) { return slots[i].data + row * slots[i].row_stride + first * kLaneBytes; };
        const uint8_t* in = steps[0].slots;
        routines_.apply(steps[0], at(in[0]), at(in[1]), at(in[2]), std::min(kBlock, block.columns - first), at(0));
      }
    }
  }

  const Routines& routines_;
  Space space_;
  MapSpec spec_;
  int64_t columns_;
  std::array<Route, kMostOperands> routes_{};
  MapProgram program_;
  int64_t block_ = INT64_MAX, period_ = 0;
  bool flat_;
  bool only_widens_;  ///< The program only passes on, as float32, a type that is converted for it.
  bool only_calls_;   ///< The program is one function on operands that are lanes, and needs no interpreter.
};

template <class Lane>
class PlainMap final : public Operator {
 public:
  explicit PlainMap(MapSpec spec) : space_(space_of(spec)), spec_(std::move(spec)) {
    space_.describe(*this);
    name = to_string(spec_.program[0].fn);
    scratch_bytes = (spec_.operands.size() + 1) * kBlock * kWidestElement;
    nanoseconds = static_cast<double>(spec_.shape.elements()) * (3 + cost_of(spec_.program[0].fn)) * 0.2;
  }

  void run(const Call& call) const override {
    const MapInstruction& instruction = spec_.program[0];
    std::byte* const spare = call.scratch + spec_.operands.size() * kBlock * kWidestElement;
    for_each_block(space_, call, block_, [&](auto plane_of, Block block) {
      std::array<Run<Lane>, 3> inputs;
      for (size_t i = 1; i < spec_.operands.size(); ++i)
        inputs[i - 1] =
            fetch(spec_.operands[i].dtype, plane_of(i), block, call.scratch + i * kBlock * kWidestElement, spare);
      const auto& [x, y, z] = instruction.operands;
      const DType dtype = spec_.operands[0].dtype;
      const auto size = static_cast<int64_t>(size_of(dtype));
      std::byte* const dense = block.place(plane_of(0), size, spare);
      const Lane* results = inputs[x].data;
      if (instruction.fn != Fn::convert || inputs[x].step == 0 || dtype == dtype_of<Lane>()) {
        auto* const out = reinterpret_cast<Lane*>(dtype == dtype_of<Lane>() ? dense : call.scratch);
        apply<Lane>(instruction.fn, instruction.a, instruction.b, inputs[x], inputs[y], inputs[z], out, block.size());
        results = out;
      }
      if (dtype != dtype_of<Lane>())
        with_storage(dtype, [&]<class T>(T) { cast_all<T>(results, block.size(), dense); });
      block.scatter(plane_of(0), size, dense);
    });
  }

 private:
  static Run<Lane> fetch(DType dtype, const Plane& from, Block block, std::byte* own, std::byte* spare) {
    const bool one = from.column_stride == 0 && (from.row_stride == 0 || block.rows == 1);
    if (one) block = {1, 1};
    const bool as_is = dtype == dtype_of<Lane>();
    const std::byte* dense = block.gather(from, static_cast<int64_t>(size_of(dtype)), as_is ? own : spare);
    if (!as_is)
      with_storage(dtype, [&]<class T>(T) { cast_all<Lane>(reinterpret_cast<const T*>(dense), block.size(), own); });
    return {reinterpret_cast<const Lane*>(as_is ? dense : own), one ? 0 : 1};
  }

  Space space_;
  MapSpec spec_;
  /// Long rows go one to a block, so that none needs a copy.
  int64_t block_ = space_.shape().back() < kLongRow ? kBlock : std::min(space_.shape().back(), kBlock);
};

}  // namespace

std::unique_ptr<Operator> make_map(const Kernels& kernels, MapSpec spec) {
  return std::make_unique<Map>(kernels, std::move(spec));
}

std::unique_ptr<Operator> make_plain_map(MapSpec spec, DType lane) {
  switch (lane) {
    case DType::f64: return std::make_unique<PlainMap<double>>(std::move(spec));
    case DType::i32: return std::make_unique<PlainMap<int32_t>>(std::move(spec));
    case DType::u64: return std::make_unique<PlainMap<uint64_t>>(std::move(spec));
    default: return std::make_unique<PlainMap<int64_t>>(std::move(spec));
  }
}

}  // namespace dunnock::kernels
