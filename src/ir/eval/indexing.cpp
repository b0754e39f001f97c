#include <cmath>
#include <cstring>
#include <numeric>

#include "ir/eval/rules.hpp"

namespace dunnock::ir::eval {
namespace {

/// For each vector of coordinates in `indices`, its row-major position within `dims`.
Vector<int64_t> positions(const Array& indices, const Shape& dims) {
  const Numbers<int64_t> coordinates(indices);
  Vector<int64_t> result(indices.shape().sub(0, indices.shape().size() - 1).elements(), indices.memory);
  int64_t next = 0;
  for (int64_t& position : result) {
    for (const int64_t dim : dims) position = position * dim + checked_index(coordinates[next++], dim);
  }
  return result;
}

}  // namespace

void run(const Gather& op, Arrays in, Arrays out) {
  const Shape& shape = in[0].shape();
  const size_t end = op.axis + in[1].shape().back();
  const Shape dims = shape.sub(op.axis, end);
  const Vector<int64_t> picks = positions(in[1], dims);
  const int64_t batches = shape.sub(0, op.batch_dims).elements();
  const int64_t outer = shape.sub(op.batch_dims, op.axis).elements();
  const int64_t per_batch = std::ssize(picks) / batches;
  const size_t bytes = shape.sub(end).elements() * size_of(in[0].type.dtype());
  const size_t block_bytes = dims.elements() * bytes;
  auto* to = static_cast<char*>(out[0].data);
  for (int64_t block = 0; block < batches * outer; ++block) {
    const char* from = static_cast<const char*>(in[0].data) + block * block_bytes;
    for (const int64_t pick : std::span(picks).subspan(block / outer * per_batch, per_batch)) {
      std::memcpy(to, from + pick * bytes, bytes);
      to += bytes;
    }
  }
}

void run(const Scatter& op, Arrays in, Arrays out) {
  const Shape& shape = in[0].shape();
  const size_t depth = in[1].shape().back();
  const Vector<int64_t> places = positions(in[1], shape.sub(0, depth));
  const int64_t inner = shape.sub(depth).elements();
  if (op.combine == Fn::convert) {
    const size_t bytes = inner * size_of(in[0].type.dtype());
    std::memcpy(out[0].data, in[0].data, in[0].type.bytes());
    for (size_t i = 0; i < places.size(); ++i) {
      std::memcpy(static_cast<char*>(out[0].data) + places[i] * bytes, static_cast<char*>(in[2].data) + i * bytes,
                  bytes);
    }
    return;
  }
  with_arithmetic(in.first(1), [&]<class T>(T) {
    const Numbers<T> data(in[0]);
    const Numbers<T> updates(in[2]);
    Vector<T> results(data.data(), data.data() + in[0].size(), out[0].memory);
    for (int64_t i = 0; i < std::ssize(places); ++i) {
      T* into = &results[places[i] * inner];
      apply<T>(op.combine, 0, 0, {into, 1}, {updates.data() + i * inner, 1}, {}, into, inner);
    }
    store(results.data(), out[0]);
  });
}

void run(const TopK& op, Arrays in, Arrays out) {
  const int64_t length = in[0].shape().back();
  const size_t size = size_of(in[0].type.dtype());
  with_arithmetic(in, [&]<class T>(T) {
    const Numbers<T> numbers(in[0]);
    Vector<int64_t> order(length, out[0].memory);
    for (int64_t row = 0, rows = in[0].size() / length; row < rows; ++row) {
      poll(length);
      const T* x = numbers.data() + row * length;
      const auto less = [&](int64_t i, int64_t j) { return x[i] < x[j] || (std::isnan(x[j]) && !std::isnan(x[i])); };
      const auto ahead = [&](int64_t i, int64_t j) {
        return less(i, j) == less(j, i) ? i < j : less(i, j) != op.largest;
      };
      std::ranges::iota(order, 0);
      std::partial_sort(order.begin(), order.begin() + op.k, order.end(), ahead);
      for (int64_t i = 0; i < op.k; ++i) {
        static_cast<int64_t*>(out[1].data)[row * op.k + i] = order[i];
        std::memcpy(static_cast<char*>(out[0].data) + (row * op.k + i) * size,
                    static_cast<char*>(in[0].data) + (row * length + order[i]) * size, size);
      }
    }
  });
}

}  // namespace dunnock::ir::eval
