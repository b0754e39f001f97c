#include "kernels/map.hpp"

#include <cstring>

#include "base/numbers.hpp"
#include "kernels/plane.hpp"
#include "kernels/space.hpp"

namespace dunnock::kernels {
namespace {

/// Elements in a block. A dozen registers of this many floats fit the smallest first-level cache.
constexpr int64_t kBlock = 512;
constexpr int64_t kWidestElement = 8;

/// A rectangle of a plane, of kBlock elements at most.
struct Block {
  int64_t rows, columns;

  int64_t size() const { return rows * columns; }
  bool is_dense_in(const Plane& plane, int64_t element_size) const {
    return (columns == 1 || plane.column_stride == element_size) &&
           (rows == 1 || plane.row_stride == columns * element_size);
  }
};

/// Calls `f(row, column, block)` for the blocks of a plane. Short rows go several to a block.
template <class F>
void for_each_block(int64_t rows, int64_t columns, F f) {
  const int64_t height = columns > kBlock / 2 || rows == 1 ? 1 : kBlock / columns;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += kBlock) {
      f(row, column, Block{std::min(height, rows - row), std::min(kBlock, columns - column)});
    }
  }
}

/// What a function costs, in multiples of an addition.
double cost_of(Fn fn) {
  return info_of(fn).domain == Domain::real || fn == Fn::div ? (fn == Fn::hard_swish || fn == Fn::hard_sigmoid ? 2 : 6)
                                                             : 1;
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

template <class Lane>
class Map final : public Operator {
 public:
  Map(const Kernels& kernels, MapSpec spec) : kernels_(kernels), space_(space_of(spec)), spec_(std::move(spec)) {
    space_.describe(*this);
    column_axis_ = space_.shape().size() - 1;
    inputs_ = spec_.operands.size() - 1;
    scratch_bytes = kBlock * (kWidestElement + (inputs_ + spec_.program.size()) * sizeof(Lane));
    byte_input_ = find_byte_input();
    double cost = static_cast<double>(spec_.operands.size());
    for (const MapInstruction& instruction : spec_.program) {
      name += text("{}{}", name.empty() ? "" : "+", instruction.fn);
      cost += cost_of(instruction.fn) + (instruction.rounding ? 2 : 0);
    }
    nanoseconds = static_cast<double>(spec_.shape.elements()) * cost * (kIsFloat ? 2 / kernels.float_rate : 0.2);
  }

  void run(const Call& call) const override {
    Frame frame{call.scratch};
    space_.for_each_plane(call, column_axis_ - 1, column_axis_,
                          [&](const Space::Pointers& origin, int64_t height, int64_t width) {
                            for_each_block(height, width, [&](int64_t row, int64_t column, Block block) {
                              const auto plane = [&](size_t i) {
                                const int64_t down = space_.stride(i, column_axis_ - 1);
                                const int64_t across = space_.stride(i, column_axis_);
                                return Plane{origin[i] + row * down + column * across, down, across};
                              };
                              if (byte_input_ && map_bytes(plane, block, frame)) return;
                              for (size_t i = 0; i < inputs_; ++i) load(i, plane(i + 1), block, frame);
                              compute_and_store(plane(0), block, frame);
                            });
                          });
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<Lane, float>;

  struct Frame {
    std::byte* scratch;  ///< A block of raw elements, and then the registers.
    std::array<const Lane*, kMostOperands + kMostMapInstructions> registers;
    /// What each input's register holds, so that a broadcast one is not loaded again for every block.
    std::array<const std::byte*, kMostOperands> loaded_from{};
    std::array<Block, kMostOperands> loaded;

    explicit Frame(std::byte* memory) : scratch(memory) {}
    Lane* own(size_t index) const {
      return reinterpret_cast<Lane*>(scratch + kBlock * kWidestElement) + index * kBlock;
    }
  };

  /// If the program is one step of quantized arithmetic that `Kernels::map_bytes` has, the input that it can read
  /// itself.
  std::optional<size_t> find_byte_input() const {
    const MapInstruction& only = spec_.program[0];
    const bool commutes = only.fn == Fn::add || only.fn == Fn::mul || only.fn == Fn::min || only.fn == Fn::max;
    const auto is_bytes = [&](const MapOperand& operand) {
      return operand.scaling && operand.dtype == kernels_.byte_type;
    };
    if (spec_.program.size() > 1 || inputs_ != 2 || (!commutes && only.fn != Fn::sub) || !is_bytes(spec_.operands[0]))
      return {};
    const bool first_is_whole = spec_.operands[1 + only.operands[0]].strides == spec_.operands[0].strides;
    const size_t own = only.operands[commutes && !first_is_whole ? 1 : 0];
    const bool compares_with_nan = (only.fn == Fn::min || only.fn == Fn::max) && !spec_.operands[2 - own].scaling;
    return is_bytes(spec_.operands[1 + own]) && !compares_with_nan ? std::optional(own) : std::nullopt;
  }

  template <class PlaneOf>
  bool map_bytes(PlaneOf plane, Block block, Frame& frame) const {
    const size_t own = *byte_input_;
    if (!block.is_dense_in(plane(0), 1) || !block.is_dense_in(plane(1 + own), 1)) return false;
    load(1 - own, plane(2 - own), block, frame);
    if constexpr (kIsFloat) {
      kernels_.map_bytes({spec_.program[0].fn, plane(1 + own).data, frame.registers[1 - own], block.size(),
                          *spec_.operands[1 + own].scaling, *spec_.program[0].rounding, plane(0).data});
    }
    return true;
  }

  void load(size_t input, const Plane& from, Block block, Frame& frame) const {
    if (frame.loaded_from[input] == from.data && frame.loaded[input].columns == block.columns &&
        frame.loaded[input].rows >= block.rows)
      return;
    frame.loaded_from[input] = from.data;
    frame.loaded[input] = block;
    const MapOperand& operand = spec_.operands[input + 1];
    const auto size = static_cast<int64_t>(size_of(operand.dtype));
    const bool as_is = operand.dtype == dtype_of<Lane>();
    Lane* const lanes = frame.own(input);
    std::byte* dense = from.data;
    if (!block.is_dense_in(from, size)) {
      dense = as_is ? reinterpret_cast<std::byte*>(lanes) : frame.scratch;
      copy_plane({dense, block.columns * size, size}, from, block.rows, block.columns, size);
    }
    frame.registers[input] = as_is ? reinterpret_cast<const Lane*>(dense) : lanes;
    if (as_is) return;
    if constexpr (kIsFloat) {
      if (operand.scaling || is_byte(operand.dtype)) {
        return kernels_.to_floats(dense, operand.dtype, operand.scaling.value_or(Scaling{}), block.size(), lanes);
      }
    }
    with_storage(operand.dtype, [&]<class T>(T) {
      const auto* in = reinterpret_cast<const T*>(dense);
      std::transform(in, in + block.size(), lanes, [](T x) { return cast<Lane>(x); });
    });
  }

  void compute_and_store(const Plane& to, Block block, Frame& frame) const {
    const DType dtype = spec_.operands[0].dtype;
    const auto size = static_cast<int64_t>(size_of(dtype));
    const bool in_place = block.is_dense_in(to, size);
    std::byte* dense = in_place ? to.data : frame.scratch;
    const Lane* result = nullptr;
    size_t index = inputs_;
    for (const MapInstruction& instruction : spec_.program) {
      const bool last = &instruction == &spec_.program.back();
      Lane* out = last && dtype == dtype_of<Lane>() ? reinterpret_cast<Lane*>(dense) : frame.own(index);
      frame.registers[index++] = result = execute(instruction, frame, block.size(), out, last);
    }
    if (dtype == dtype_of<Lane>()) {
      if (result != static_cast<void*>(dense)) std::memcpy(dense, result, block.size() * size);
    } else if (const std::optional<Rounding>& rounding = spec_.program.back().rounding) {
      if constexpr (kIsFloat) kernels_.from_floats(result, block.size(), dtype, *rounding, dense);
    } else if (kIsFloat && is_byte(dtype)) {
      if constexpr (kIsFloat) {
        // Quantizing at a scale of 1 leaves a whole number as it is, and saturates.
        const auto [lo, hi] = range_of(dtype);
        Lane* whole = frame.own(index - 1);
        kernels_.truncate(result, block.size(), whole);
        kernels_.from_floats(whole, block.size(), dtype, {1, static_cast<float>(lo), static_cast<float>(hi), 0}, dense);
      }
    } else {
      with_storage(dtype, [&]<class T>(T) {
        std::transform(result, result + block.size(), reinterpret_cast<T*>(dense), [](Lane x) { return cast<T>(x); });
      });
    }
    if (!in_place) copy_plane(to, {dense, block.columns * size, size}, block.rows, block.columns, size);
  }

  /// Returns where the result is.
  const Lane* execute(const MapInstruction& instruction, const Frame& frame, int64_t count, Lane* out,
                      bool last) const {
    const Lane* x = frame.registers[instruction.operands[0]];
    const Lane* y = frame.registers[instruction.operands[1]];
    const Lane* z = frame.registers[instruction.operands[2]];
    const bool computes = instruction.fn != Fn::convert;
    if constexpr (kIsFloat) {
      if (computes)
        kernels_.apply(instruction.fn, static_cast<float>(instruction.a), static_cast<float>(instruction.b), x, y, z,
                       count, out);
      if (instruction.rounding && !last) {
        kernels_.round_trip(computes ? out : x, count, *instruction.rounding, instruction.scale, out);
        return out;
      }
    } else if (computes) {
      apply<Lane>(instruction.fn, instruction.a, instruction.b, {x, 1}, {y, 1}, {z, 1}, out, count);
    }
    return computes ? out : x;
  }

  const Kernels& kernels_;
  Space space_;
  MapSpec spec_;
  size_t column_axis_, inputs_;
  std::optional<size_t> byte_input_;
};

class LookUp final : public Operator {
 public:
  LookUp(const Kernels& kernels, Space space) : kernels_(kernels), space_(std::move(space)) {
    name = "table";
    space_.describe(*this);
    access.emplace_back();
    efficient_rows *= 4;
    nanoseconds = static_cast<double>(space_.shape().elements()) * 2 / kernels.float_rate;
  }

  void run(const Call& call) const override {
    const size_t last = space_.shape().size() - 1;
    const auto* table = reinterpret_cast<const uint8_t*>(call.operands[2].data);
    space_.for_each_plane(call, last - 1, last, [&](const Space::Pointers& at, int64_t height, int64_t width) {
      const bool dense = space_.stride(0, last) == 1 && space_.stride(1, last) == 1;
      for (int64_t row = 0; row < height; ++row) {
        const auto line = [&](size_t i) {
          return reinterpret_cast<uint8_t*>(at[i] + row * space_.stride(i, last - 1));
        };
        if (dense) kernels_.look_up(table, line(1), width, line(0));
        for (int64_t i = 0; i < width && !dense; ++i)
          line(0)[i * space_.stride(0, last)] = table[line(1)[i * space_.stride(1, last)]];
      }
    });
  }

 private:
  const Kernels& kernels_;
  Space space_;
};

}  // namespace

std::unique_ptr<Operator> make_map(const Kernels& kernels, MapSpec spec) {
  switch (spec.lane) {
    case DType::f32: return std::make_unique<Map<float>>(kernels, std::move(spec));
    case DType::f64: return std::make_unique<Map<double>>(kernels, std::move(spec));
    case DType::i32: return std::make_unique<Map<int32_t>>(kernels, std::move(spec));
    case DType::u64: return std::make_unique<Map<uint64_t>>(kernels, std::move(spec));
    default: return std::make_unique<Map<int64_t>>(kernels, std::move(spec));
  }
}

std::unique_ptr<Operator> make_look_up(const Kernels& kernels, const Shape& shape, const Shape& to_strides,
                                       const Shape& from_strides) {
  return std::make_unique<LookUp>(kernels, Space(shape, {to_strides, from_strides}, {1, 1}));
}

}  // namespace dunnock::kernels
