// ONNX's element types, and the tensors that a model stores.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/onnx/message.hpp"
#include "import/request.hpp"
#include "ir/constant.hpp"
#include "ir/type.hpp"

namespace dunnock::import::onnx {

inline Shape to_shape(const std::vector<int64_t>& ints) { return {ints.begin(), ints.end()}; }

/// One of ONNX's element types.
struct DataType {
  const char* name;
  /// What holds it in the graph, if anything can.
  std::optional<DType> held_as;
  /// For integers that are narrower than a byte, their bits. Only constants and quantized values may be such.
  int narrow_bits = 0;

  /// Throws an UnsupportedError if nothing can hold it.
  DType dtype() const;
};

/// By its number in TensorProto.DataType.
const DataType& data_type(int64_t code);

/// A tensor in the model.
struct Stored {
  const DataType* declared = nullptr;
  ir::Type type;
  ir::ConstantPtr constant;  ///< Null if its type is not supported.

  static Stored of(const Tensor& tensor);
};

/// Makes constants of a model's tensors. Large ones stay where they are: in the model, or in a file beside it.
class TensorReader {
 public:
  TensorReader(const Outline& model, std::optional<std::filesystem::path> folder)
      : model_(model), folder_(std::move(folder)) {}

  Stored dense(const Message& tensor);
  Stored sparse(const Message& tensor);

  /// The model, and the external files that were opened.
  std::vector<BlobPtr> blobs() const;

 private:
  ir::ConstantPtr data_of(const Message& tensor, DType dtype, size_t bytes);
  ir::ConstantPtr external(const Message& tensor, size_t bytes);
  const BlobPtr& open(const std::string& location);

  const Outline& model_;
  std::optional<std::filesystem::path> folder_;
  std::map<std::filesystem::path, BlobPtr> files_;
};

}  // namespace dunnock::import::onnx
