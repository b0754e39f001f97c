// A parsed TFLite or Circle file. Every index in it has been checked, and only its constants refer to the file's bytes.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "dunnock/info.hpp"
#include "ir/graph.hpp"
#include "tflite_generated/schema_generated.h"

namespace dunnock::import::tflite {

namespace fb = tflite_schema;

class Source;
struct Row;

/// Stands for an optional operand that is left out, and for a tensor that is not a variable.
constexpr int32_t kAbsent = -1;

struct TensorDef {
  std::string name;
  /// As it was saved. A resource is an int32 scalar: the number of its variable.
  ir::Type type;
  Shape signature;  ///< With -1 where any size will do.
  bool has_rank = false;
  ir::ConstantPtr constant;
  int32_t variable = kAbsent;
  std::string unsupported;  ///< What it needs that Dunnock lacks, if anything.

  TensorInfo describe(const Source& source, std::string as, int64_t index) const;
};

struct OperatorDef {
  std::string type;
  const Row* row = nullptr;               ///< Null if it is not supported.
  std::shared_ptr<const Row> registered;  ///< Holds `row`, if that is the program's own.
  fb::OperatorT fields;
  std::vector<size_t> subgraphs;  ///< Those that it runs, in the order of its options.
  int32_t variable = kAbsent;     ///< The one that a VAR_HANDLE names.

  /// Its options, or the defaults if it has none of that kind.
  template <class Table>
  const typename Table::NativeTableType& options() const {
    using Native = typename Table::NativeTableType;
    static const Native kDefaults;
    const void* found = nullptr;
    if constexpr (fb::OptionsTraits<Table>::enum_value != fb::Options::NONE) {
      if (fields.options.type == fb::OptionsTraits<Table>::enum_value) found = fields.options.value;
    } else {
      if (fields.later_options.type == fb::LaterOptionsTraits<Table>::enum_value) found = fields.later_options.value;
    }
    return found ? *static_cast<const Native*>(found) : kDefaults;
  }
};

struct SubgraphDef {
  std::vector<TensorDef> tensors;
  std::vector<int32_t> inputs, outputs;
  std::vector<OperatorDef> operators;

  const TensorDef& tensor(int32_t index) const { return tensors[static_cast<size_t>(index)]; }
  /// An operator goes by the name of its first output.
  std::string name_of(const OperatorDef& op) const {
    return op.fields.outputs.empty() ? "" : tensor(op.fields.outputs[0]).name;
  }
};

/// Gives each tensor of a list a distinct name, where the file's are missing or repeat.
class Names {
 public:
  std::string next(std::string name);

 private:
  std::unordered_set<std::string> taken_;
};

/// The verified flatbuffer, for as long as the file is being parsed.
class Source {
 public:
  explicit Source(BlobPtr blob);

  const Outline& outline() const { return outline_; }
  const fb::Model& model() const { return *model_; }
  bool circle() const { return circle_; }

  // These are parts of the outline, and may lie in its holes.
  /// One of the model's buffers.
  std::span<const std::byte> buffer(uint32_t index) const;
  /// What a table stores at a position in the file, or else in itself.
  std::span<const std::byte> stored(uint64_t offset, uint64_t size, const flatbuffers::Vector<uint8_t>* inside) const;

  /// Holds what is copied out of the file to the memory limit. Any number of tables may point at one long list, so a
  /// small file can stand for a great deal.
  void count(size_t bytes) const;
  /// A copy, which is counted.
  std::string string(const flatbuffers::String* stored) const;

 private:
  Outline outline_;
  const fb::Model* model_;
  bool circle_;
  mutable Charge copied_;
};

struct File {
  bool circle = false;
  std::vector<SubgraphDef> subgraphs;
};

File parse(const Source& source);

struct Port {
  std::string name;
  int32_t tensor = 0;
};
using Ports = std::vector<Port>;

struct EntryPoint {
  size_t subgraph = 0;
  Ports inputs, outputs;
};

EntryPoint read_signature(const Source& source, const File& file, const fb::Signature& signature);

/// A list that a table may leave out, as a range.
template <class T>
const flatbuffers::Vector<T>& items(const flatbuffers::Vector<T>* list) {
  alignas(uint64_t) static constexpr flatbuffers::uoffset_t kEmpty = 0;
  return list ? *list : *reinterpret_cast<const flatbuffers::Vector<T>*>(&kEmpty);
}

template <class Range>
Shape to_shape(const Range& dims) {
  Shape shape;
  for (const auto dim : dims) shape.push_back(dim);
  return shape;
}

}  // namespace dunnock::import::tflite
