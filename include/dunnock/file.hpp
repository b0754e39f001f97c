// A model's file, before anything is planned.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dunnock/info.hpp"

namespace dunnock {

/// A tensor as a TFLite or Circle file lists it. Its name may be empty, or repeat another's.
struct FileTensor {
  TensorInfo info;
  bool numeric = true;  ///< If false, it is a handle or has a type that is not supported, and `info.dtype` is not its.
  bool variable = false;             ///< A recurrent operator keeps its state there.
  std::function<Tensor()> contents;  ///< Gives a copy of a constant's data. It is empty for any other tensor.
};

/// Here and below, a number is a position in the graph's tensors. An operand that is left out is -1.
struct FileOperator {
  std::string type;
  std::vector<int32_t> inputs, outputs;
};

struct FileGraph {
  std::vector<FileTensor> tensors;
  std::vector<FileOperator> operators;
  std::vector<int32_t> inputs, outputs;
};

struct FileSignature {
  std::string name;
  size_t graph = 0;
  std::map<std::string, int32_t> inputs, outputs;
};

/// What a file holds, in its format's own terms.
struct FileInfo {
  std::string format;
  // TFLite and Circle.
  std::vector<FileGraph> graphs;
  std::vector<FileSignature> signatures;
  // ONNX: the fields that describe the model and its graph, and the entries that its author added.
  std::map<std::string, std::string> header, metadata;
};

/// A file that is opened once, for any number of sessions. Copies are shallow.
class DUNNOCK_API ModelFile {
 public:
  /// Opens a .tflite, .circle or .onnx file, or an nnpackage.
  explicit ModelFile(const std::filesystem::path& path);
  /// Copies a model from memory.
  explicit ModelFile(std::span<const std::byte> model);

  /// A copy. Throws if the file has been written to since it was opened.
  std::vector<std::byte> bytes() const;

  /// Absolute, or empty for a model from memory.
  const std::filesystem::path& path() const;

  /// Works even if the model needs operators that Dunnock lacks.
  FileInfo describe() const;

  struct Source;

 private:
  friend class Session;
  std::shared_ptr<const Source> source_;
};

}  // namespace dunnock
