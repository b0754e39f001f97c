// What a session can tell about its model and its plan.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/tensor.hpp"

namespace dunnock {

/// An input or output, as the model declares it.
struct TensorInfo {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;                         ///< -1 marks a dimension that takes any size.
  bool has_rank = true;                ///< If false, the model says nothing about the shape.
  std::vector<std::string> dim_names;  ///< Empty, or one per dimension, with "" where there is no name.
  std::optional<Shape> default_shape;  ///< The size that a model with dynamic dimensions was saved at, if known.
  std::optional<Quantization> quantization;
  int64_t index = -1;              ///< The tensor's number in the file, where the format has one.
  std::vector<float> mean, stdev;  ///< How to normalise an image, in 0-255 units, if the model's metadata says.
};

/// One of the model's own operators.
struct OperatorInfo {
  std::string type;                  ///< In the format's spelling, such as "CONV_2D" or "Conv".
  std::string name;                  ///< Its own name, or else that of its first output.
  std::vector<std::string> outputs;  ///< Names that `SessionOptions::outputs` accepts.
};

struct ModelInfo {
  std::string format;  ///< "tflite", "circle", "onnx" or "builder".
  std::vector<TensorInfo> inputs, outputs;
  std::vector<OperatorInfo> operators;  ///< Those of the entry point, in the order that they run.
  std::vector<std::string> signatures;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> labels;
};

/// One unit of work in a plan.
struct StepInfo {
  std::string kind;    ///< Such as "conv". "copy" only rearranges data, and "transfer" moves it to or from a device.
  std::string kernel;  ///< The routine that does it, with what was fused into it.
  std::string backend;
  std::vector<std::string> sources;  ///< The model's operators that it covers, each as "TYPE name".
  std::string reason;                ///< Why it is not on the first backend asked for, or empty.
  std::string output;                ///< The type and shape of its result.
  std::vector<size_t> after;         ///< The steps whose results it reads.
  std::vector<std::string> aliases;  ///< Movements that cost nothing, because it reads or writes through them.
  int64_t band_group = -1;           ///< Steps that share a number here run interleaved, a few rows at a time.
  int64_t chain = -1;                ///< Steps that share a number here run in one launch on a GPU.
  int64_t macs = 0;                  ///< Multiply-accumulates.
  int64_t bytes = 0;                 ///< Bytes read and written, weights included.
  double seconds = 0;                ///< Only from `profile`: its time in that run.
};

struct PlanInfo {
  size_t arena_bytes = 0;  ///< Working memory for one run, scratch and that on a device included.
  int threads = 1;         ///< How many threads the plan uses.
  std::vector<StepInfo> steps;
};

/// Something that can run models, or the reason that it cannot.
struct DeviceInfo {
  std::string backend;
  std::string name;
  bool available = true;
  std::string reason;
  std::map<std::string, std::string> details;
};

DUNNOCK_API std::vector<DeviceInfo> devices();

/// The library's version, as "1.2.3".
DUNNOCK_API std::string version();

}  // namespace dunnock
