// Protocol buffer messages, read in place, and the fields of ONNX's messages.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace dunnock::import::onnx {

/// The fields of one message, by number. It points into the bytes that it is made from. A field of the wrong wire type
/// counts as absent, and of several that should be one, the last counts.
class Message {
 public:
  /// Throws a ModelError if the bytes are not a message.
  explicit Message(std::string_view bytes);

  size_t size() const { return size_; }
  bool has(uint32_t number) const;
  int64_t integer(uint32_t number) const;
  std::string_view bytes(uint32_t number) const;
  Message message(uint32_t number) const { return Message(bytes(number)); }

  // Repeated fields. Numbers may be packed or not.
  std::vector<std::string_view> list(uint32_t number) const;
  std::vector<int64_t> integers(uint32_t number) const;
  /// The runs of bytes that hold floats or doubles.
  std::vector<std::string_view> reals(uint32_t number) const;

 private:
  enum class Kind : uint8_t { varint, fixed, bytes };
  struct Field {
    uint32_t number;
    Kind kind;
    std::string_view data;
  };
  std::vector<Field> fields_;
  size_t size_;
};

// The field numbers of the messages in onnx.proto that Dunnock reads.

struct ModelProto {
  enum : uint8_t {
    kIrVersion = 1,
    kProducerName = 2,
    kProducerVersion = 3,
    kDomain = 4,
    kModelVersion = 5,
    kDocString = 6,
    kGraph = 7,
    kOpsetImport = 8,
    kMetadata = 14,
    kFunctions = 25,
  };
};
struct OpsetProto {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
};
struct EntryProto {
  enum : uint8_t { kKey = 1, kValue = 2 };
};
struct GraphProto {
  enum : uint8_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kDocString = 10,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kSparseInitializer = 15
  };
};
struct FunctionProto {
  enum : uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpsetImport = 9,
    kDomain = 10,
    kDefaults = 11,
    kOverload = 13,
  };
};
struct NodeProto {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
};
struct AttributeProto {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kReference = 21,
    kSparseTensor = 22,
  };
  enum Type : uint8_t { kIsFloat = 1, kIsInt = 2, kIsString = 3 };
};
struct TensorProto {
  enum : uint8_t {
    kDims = 1,
    kDataType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kExternalData = 13,
    kDataLocation = 14,
  };
};
struct SparseTensorProto {
  enum : uint8_t { kValues = 1, kIndices = 2, kDims = 3 };
};
struct ValueInfoProto {
  enum : uint8_t { kName = 1, kType = 2 };
};
struct TypeProto {
  enum : uint8_t { kTensorType = 1, kSequenceType = 4, kMapType = 5, kSparseTensorType = 8, kOptionalType = 9 };
};
struct TensorTypeProto {
  enum : uint8_t { kElementType = 1, kShape = 2 };
};
struct ShapeProto {
  enum : uint8_t { kDim = 1 };
};
struct DimensionProto {
  enum : uint8_t { kValue = 1, kName = 2 };
};

}  // namespace dunnock::import::onnx
