// Elementwise operators that work on bytes as they are stored.
#include "kernels/blocks.hpp"
#include "kernels/map.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {
namespace {

/// `line(inputs, count, result, call)` on runs of bytes.
template <class Line>
class ByteMap final : public Operator {
 public:
  ByteMap(const std::string& label, const Kernels& kernels, const Shape& shape, std::vector<Shape> strides, Line line)
      : count_(strides.size()), space_(shape, std::move(strides), {1, 1, 1}), line_(line) {
    name = label;
    space_.describe(*this);
    efficient_rows *= 4;
    nanoseconds = static_cast<double>(shape.elements()) * 1.5 / kernels.float_rate;
    scratch_bytes = count_ * kBytes;
    const size_t last = space_.shape().size() - 1;
    const int64_t columns = space_.shape().back();
    bool joined = true;
    for (size_t i = 0; i < count_; ++i) {
      by_rows_ = by_rows_ && space_.stride(i, last) == 1;
      joined = joined && space_.stride(i, last - 1) == columns;
    }
    by_rows_ = by_rows_ && (joined || columns >= kLongRow);
  }

  void run(const Call& call) const override {
    // What each input's copy holds, so that a row which is repeated is not copied again for every block.
    std::array<std::pair<const std::byte*, Block>, 3> copies{};
    for_each_block(space_, call, by_rows_ ? INT64_MAX : kBytes, [&](auto plane_of, Block block) {
      const Block run = by_rows_ ? Block{1, block.columns} : block;
      for (int64_t row = 0; row < block.rows; row += run.rows) {
        const auto place = [&](size_t i) {
          Plane plane = plane_of(i);
          plane.data += row * plane.row_stride;
          return plane;
        };
        std::array<const uint8_t*, 2> inputs{};
        for (size_t i = 1; i < count_; ++i) {
          std::byte* const own = call.scratch + i * kBytes;
          auto& [source, size] = copies[i];
          const bool kept = source == place(i).data && size.columns == run.columns && size.rows >= run.rows;
          const std::byte* dense = kept ? own : run.gather(place(i), 1, own);
          if (!kept && dense == own) copies[i] = {place(i).data, run};
          inputs[i - 1] = reinterpret_cast<const uint8_t*>(dense);
        }
        std::byte* const dense = run.place(place(0), 1, call.scratch);
        line_(inputs, run.size(), reinterpret_cast<uint8_t*>(dense), call);
        run.scatter(place(0), 1, dense);
      }
    });
  }

 private:
  static constexpr int64_t kBytes = kBlock * kLaneBytes;

  size_t count_;
  Space space_;
  Line line_;
  bool by_rows_ = true;
};

template <class Line>
std::unique_ptr<Operator> make_byte_map(const std::string& name, const Kernels& kernels, const Shape& shape,
                                        std::vector<Shape> strides, Line line) {
  return std::make_unique<ByteMap<Line>>(name, kernels, shape, std::move(strides), line);
}

}  // namespace

std::unique_ptr<Operator> make_look_up(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides) {
  const auto line = [look_up = kernels.look_up](auto in, int64_t count, uint8_t* out, const Call& call) {
    look_up(reinterpret_cast<const uint8_t*>(call.operands[2].data), in[0], count, out);
  };
  std::unique_ptr<Operator> op = make_byte_map("table", kernels, shape, std::move(strides), line);
  op->access.emplace_back();
  return op;
}

std::unique_ptr<Operator> make_flip(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides) {
  const auto line = [flip = kernels.routines->flip](auto in, int64_t count, uint8_t* out, const Call& /*call*/) {
    flip(in[0], count, out);
  };
  return make_byte_map("flip", kernels, shape, std::move(strides), line);
}

std::unique_ptr<Operator> make_extreme(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides, Fn fn,
                                       DType dtype) {
  const auto order = static_cast<uint8_t>((fn == Fn::min ? 0xFFU : 0U) ^ (dtype == DType::i8 ? 0x80U : 0U));
  const auto line = [order, pick = kernels.routines->pick](auto in, int64_t count, uint8_t* out, const Call& /*call*/) {
    pick(in[0], in[1], count, order, out);
  };
  return make_byte_map(to_string(fn), kernels, shape, std::move(strides), line);
}

}  // namespace dunnock::kernels
