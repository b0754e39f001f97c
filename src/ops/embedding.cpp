#include "ops/embedding.hpp"

namespace dunnock::ops {
namespace {

/// One of the table's lists of parameters, as [rows, blocks, 1].
template <class T>
Value parameters_of(Value table, std::vector<T> Quantization::*list) {
  const Element& element = table.element();
  const ir::Type type{dtype_of<T>(), {table.dim(0), std::ssize(element.quantization()->scales) / table.dim(0), 1}};
  const auto make = [=] { return Tensor((element.quantization()->*list).data(), type.shape).clone(); };
  return table.graph().add_constant(type, ir::Constant::lazy(Digest::of(element, type), type.bytes(), make));
}

}  // namespace

Value look_up_rows(Value table, Value indices) {
  const Quantization* q = table.element().quantization();
  const bool by_rows = table.element().varies() && table.rank() == 2 && size_of(table.dtype()) == 1 &&
                       (q->block == 0 ? q->axis == 0 : q->axis == 1 && table.dim(1) % q->block == 0);
  if (!by_rows) return gather(table, indices, 0);

  const auto picked = [&](Value all) { return convert(gather(all, indices, 0), DType::f32); };
  const Value scales = parameters_of(table, &Quantization::scales);
  const Value steps = reshape(bitcast(table, table.dtype()), {table.dim(0), scales.dim(1), -1});
  const Value rows = (picked(steps) - picked(parameters_of(table, &Quantization::zero_points))) * picked(scales);
  return reshape(rows, indices.shape() + Shape{table.dim(1)});
}

}  // namespace dunnock::ops
