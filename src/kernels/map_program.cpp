#include "kernels/map_program.hpp"

#include <cmath>

#include "base/numbers.hpp"

namespace dunnock::kernels {
namespace {

/// The step that does a function of the accumulator and a slot, if there is one.
std::optional<MapOp> binary_step(Fn fn, bool ints) {
  switch (fn) {
    case Fn::add: return ints ? MapOp::add_ints : MapOp::add;
    case Fn::sub: return ints ? MapOp::sub_ints : MapOp::sub;
    case Fn::mul: return ints ? MapOp::mul_ints : MapOp::mul;
    default: break;
  }
  if (ints) return fn == Fn::equal ? std::optional(MapOp::equal_ints) : std::nullopt;
  switch (fn) {
    case Fn::div: return MapOp::div;
    case Fn::min: return MapOp::min;
    case Fn::max: return MapOp::max;
    case Fn::prelu: return MapOp::prelu;
    case Fn::less: return MapOp::less;
    default: return {};
  }
}

bool commutes(Fn fn) { return fn == Fn::add || fn == Fn::mul || fn == Fn::min || fn == Fn::max || fn == Fn::equal; }

/// The load or the store for a type, counted from that for uint8.
MapOp for_narrow(MapOp first, DType dtype) {
  return static_cast<MapOp>(static_cast<int>(first) + (dtype == DType::i8 ? 1 : dtype == DType::i16 ? 2 : 0));
}

class Compiler {
 public:
  Compiler(const std::vector<MapInstruction>& instructions, const std::vector<MapPort>& ports) : ports_(ports) {
    program_.slots = ports.size();
    for (size_t i = 1; i < ports.size(); ++i) {
      const bool as_lanes = size_of(ports[i].dtype) == kLaneBytes;
      values_.push_back(
          {ports[i].dtype == DType::i32, as_lanes ? static_cast<uint8_t>(i) : kNowhere, ports[i].one, ports[i].reach});
    }
    values_.resize(values_.size() + instructions.size());
    for (const MapInstruction& instruction : instructions) {
      for (const uint8_t operand : operands_of(instruction)) ++values_[operand].uses;
    }
    for (size_t i = 0; i < instructions.size(); ++i)
      translate(instructions[i], ports.size() - 1 + i, i + 1 == instructions.size());
  }

  MapProgram take() { return std::move(program_); }

 private:
  static constexpr uint8_t kNowhere = 0;

  struct Value {
    bool is_int = false;
    uint8_t slot = kNowhere;  ///< Where it is as lanes.
    bool one = false;
    double reach = INFINITY;  ///< It is a number of at most this size, unless that is infinite.
    int uses = 0;             ///< That are still to come.
  };

  static std::span<const uint8_t> operands_of(const MapInstruction& instruction) {
    return {instruction.operands.data(), static_cast<size_t>(info_of(instruction.fn).operands)};
  }

  void emit(const MapStep& step) { program_.steps.push_back(step); }
  uint8_t temporary() { return static_cast<uint8_t>(program_.slots++); }

  void save() {
    values_[*held_].slot = temporary();
    values_[*held_].one = false;
    emit({MapOp::store, {values_[*held_].slot}});
  }

  /// Call before the accumulator is overwritten.
  void release() {
    if (held_ && values_[*held_].uses > 0 && values_[*held_].slot == kNowhere) save();
    held_.reset();
  }

  void hold(size_t value) {
    if (held_ == value) return;
    release();
    held_ = value;
    if (values_[value].slot != kNowhere)
      return emit({values_[value].one ? MapOp::load_one : MapOp::load, {values_[value].slot}});
    const MapPort& port = ports_[value + 1];
    emit({.op = for_narrow(MapOp::load_u8, port.dtype),
          .slots = {static_cast<uint8_t>(value + 1)},
          .scaling = port.scaling});
    if (port.dtype == DType::boolean) emit({MapOp::nonzero});
  }

  uint8_t slot_of(size_t value, bool may_be_one) {
    if (values_[value].slot == kNowhere || (values_[value].one && !may_be_one)) {
      hold(value);
      save();
    }
    return values_[value].slot;
  }

  /// Leaves the function's own result in the accumulator.
  void compute(const MapInstruction& instruction, bool ints) {
    const auto finish = [&](const std::optional<MapStep>& step) {
      for (const uint8_t operand : operands_of(instruction)) --values_[operand].uses;
      release();
      if (step) emit(*step);
    };
    const auto on_accumulator = [&](size_t value, const std::optional<MapStep>& step) {
      hold(value);
      finish(step);
    };
    const Fn fn = instruction.fn;
    size_t x = instruction.operands[0];
    size_t y = instruction.operands[1];
    if (fn == Fn::convert) return on_accumulator(x, {});
    if (fn == Fn::mul && !ints && x == y) return on_accumulator(x, MapStep{MapOp::square});
    if (fn == Fn::round && !ints) return on_accumulator(x, MapStep{MapOp::round});
    if (fn == Fn::clamp && !ints) {
      const Rounding bounds{1, static_cast<float>(std::min(instruction.a, instruction.b)),
                            static_cast<float>(instruction.b)};
      return on_accumulator(x, MapStep{.op = MapOp::clamp, .rounding = bounds});
    }
    if (const std::optional<MapOp> op = binary_step(fn, ints)) {
      const auto as_bytes = [&](size_t value) {
        return *op <= MapOp::mul && held_ != value && values_[value].slot == kNowhere &&
               is_byte(ports_[value + 1].dtype);
      };
      const bool awkward = held_ == y || (values_[y].slot == kNowhere && !(held_ == x && as_bytes(y)));
      if (commutes(fn) && (awkward || values_[x].one)) std::swap(x, y);
      if (as_bytes(y) && x != y) {
        const MapPort& port = ports_[y + 1];
        return on_accumulator(x, MapStep{.op = in_form(*op, port.dtype == DType::u8 ? MapForm::u8 : MapForm::i8),
                                         .slots = {static_cast<uint8_t>(y + 1)},
                                         .scaling = port.scaling});
      }
      const uint8_t slot = slot_of(y, true);
      return on_accumulator(x, MapStep{in_form(*op, values_[y].one ? MapForm::one : MapForm::lanes), {slot}});
    }
    MapStep call{.op = ints ? MapOp::call_ints : MapOp::call, .fn = fn, .a = instruction.a, .b = instruction.b};
    std::ranges::transform(operands_of(instruction), call.slots, [&](size_t value) { return slot_of(value, false); });
    call.slots[3] = temporary();
    finish(call);
  }

  /// Of the function's own result.
  double reach_of(const MapInstruction& instruction) const {
    const double x = values_[instruction.operands[0]].reach;
    const double y = values_[instruction.operands[1]].reach;
    const Fn fn = instruction.fn;
    if (info_of(fn).domain == Domain::compare) return 1;
    const double reach = fn == Fn::convert                ? x
                         : fn == Fn::add || fn == Fn::sub ? x + y
                         : fn == Fn::mul                  ? x * y
                                                          : INFINITY;
    return reach < 0x1p100 ? reach : INFINITY;
  }

  void translate(const MapInstruction& instruction, size_t result, bool last) {
    const bool ints = values_[operands_of(instruction).back()].is_int;
    const bool compares = info_of(instruction.fn).domain == Domain::compare;
    compute(instruction, ints);
    held_ = result;

    const DType dtype = instruction.dtype;
    const bool narrow = is_byte(dtype) || dtype == DType::i16;
    const bool is_int = ints && !compares;
    values_[result].is_int = dtype == DType::i32;
    if (is_int != values_[result].is_int) emit({is_int ? MapOp::to_float : MapOp::to_int});
    if (dtype == DType::boolean && !compares) emit({MapOp::nonzero});
    Rounding rounding = instruction.rounding.value_or(Rounding{1, 0, 1});
    if (narrow && !instruction.rounding) {  // at a scale of 1, rounding a whole number only saturates it
      emit({MapOp::truncate});
      rounding = {1, static_cast<float>(range_of(dtype).lo), static_cast<float>(range_of(dtype).hi)};
    }
    const double reach = reach_of(instruction);
    if (instruction.rounding) values_[result].reach = (rounding.hi - rounding.lo) * double{instruction.scale};
    if (dtype == DType::f32) values_[result].reach = reach;
    const MapStep previous = program_.steps.back();
    if (last) {
      const bool as_lanes = size_of(ports_[0].dtype) == kLaneBytes;
      emit({.op = as_lanes ? MapOp::store : for_narrow(MapOp::store_u8, dtype),
            .tame = (narrow || (dtype == DType::boolean && compares)) && reach * rounding.factor < 0x1p30,
            .rounding = rounding});
    } else if (narrow) {
      emit({.op = MapOp::round_trip, .rounding = rounding, .scaling = {instruction.scale}});
    } else if (previous.op >= MapOp::call && instruction.fn != Fn::convert) {
      values_[result].slot = previous.slots[3];
    }
  }

  const std::vector<MapPort>& ports_;
  std::vector<Value> values_;  // the inputs, and then the result of each instruction
  std::optional<size_t> held_;
  MapProgram program_;
};

}  // namespace

MapProgram compile(const std::vector<MapInstruction>& instructions, const std::vector<MapPort>& ports) {
  return Compiler(instructions, ports).take();
}

}  // namespace dunnock::kernels
