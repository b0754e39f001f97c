// Loading and running a model.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "dunnock/info.hpp"
#include "dunnock/limits.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock {

class Model;
class ModelFile;

enum class Precision : uint8_t { fp32, fp16 };

/// One of the model's tensors, by name or by its index in the file.
using TensorRef = std::variant<std::string, int64_t>;

/// Is told how many parts of some long work are done, and how many there are.
using Progress = std::function<void(size_t done, size_t total)>;

struct SessionOptions {
  /// Each operator runs on the first of these that supports it, and failing those on "reference".
  std::vector<std::string> backends{"cpu"};
  /// The most threads to use. 0 means as many as pay off, among the cores that the process may use.
  int threads = 0;
  /// The lowest precision that float arithmetic may use.
  Precision precision = Precision::fp32;
  /// Shapes for inputs, by name. They are planned at load, and may differ from the model's fixed dimensions.
  std::map<std::string, Shape> shapes{};
  /// Lets every input take any shape, whatever the model declares. Nothing is then planned at load.
  bool any_shapes = false;
  /// The tensors to return, in place of the model's outputs.
  std::vector<TensorRef> outputs{};
  /// The entry point, for a model that has several.
  std::string signature{};
  /// Stops optimizing after this many rewrites, to bisect a wrong result. -1 means no limit.
  int64_t max_rewrites = -1;
  Limits limits{};
  /// It is asked while the model loads, and in every run, so several threads may ask it at once.
  Cancelled cancelled{};

  /// The OpenCL device, by its index or a part of its name. By default it is the first, which is a GPU if any is.
  std::string device{};
  /// The OpenCL library to load, in place of the system's loader and Mali's libraries.
  std::string opencl_library{};
  /// Where OpenCL programs and the results of tuning are kept. By default it is dunnock in the user's cache folder.
  std::string cache_dir{};
  /// If this is set, planning times the ways to run each OpenCL kernel, and keeps the best for later sessions too.
  Progress tuning{};
};

/// As `devices()`, with the OpenCL library that the options name.
DUNNOCK_API std::vector<DeviceInfo> devices(const SessionOptions& options);

/// Runs a model, and holds the state that a streaming model carries from one run to the next.
///
/// A model without state may be run from many threads at once. With state, give each thread its own stream.
class DUNNOCK_API Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Takes inputs in the model's order, and returns outputs that are the caller's to keep.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options = {});
  std::vector<Tensor> run(std::initializer_list<Tensor> inputs, const RunOptions& options = {}) {
    return run(std::span(inputs.begin(), inputs.size()), options);
  }
  std::vector<Tensor> run(const std::map<std::string, Tensor>& inputs, const RunOptions& options = {});
  /// Writes into the caller's tensors. An entry of `outputs` that is `Tensor()` is replaced by a new tensor.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options = {});

  /// From any thread, or a signal handler: stops the runs of this stream that have begun. Later ones are not affected.
  void cancel() noexcept;

  /// Runs once, and returns the plan with the time of each step.
  PlanInfo profile(std::span<const Tensor> inputs);

  /// Returns the state to what it was at load.
  void reset();
  /// A copy of the state that runs have left so far, by names that hold for all the entry points of a file.
  std::map<std::string, Tensor> state() const;
  /// Takes up what `state` gave, from this stream or another of the same file. Whatever it does not name is reset.
  void set_state(const std::map<std::string, Tensor>& state);

  const ModelInfo& info() const;
  const std::vector<TensorInfo>& inputs() const { return info().inputs; }
  const std::vector<TensorInfo>& outputs() const { return info().outputs; }
  /// Positions by name. They throw an InputError that lists the right names.
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

 protected:
  struct Impl;
  explicit Stream(std::unique_ptr<Impl> impl);
  /// Throws if the stream has been moved from.
  Impl& impl() const;

 private:
  friend class Session;
  std::unique_ptr<Impl> impl_;
};

/// A loaded model. It is also its own first stream.
class DUNNOCK_API Session : public Stream {
 public:
  /// Loads a .tflite, .circle or .onnx file, or an nnpackage.
  explicit Session(const std::filesystem::path& path, const SessionOptions& options = {});
  /// Loads a model from memory, which is copied.
  explicit Session(std::span<const std::byte> model, const SessionOptions& options = {});
  /// Loads a file that is open already.
  explicit Session(const ModelFile& file, const SessionOptions& options = {});
  /// Runs a model that a Builder made.
  explicit Session(std::shared_ptr<const Model> model, const SessionOptions& options = {});

  /// A stream with its own state and the same weights. It may outlive the session.
  Stream stream() const;

  /// Plans for inputs of these shapes now, and not in the first run that has them. Returns the shapes of the outputs,
  /// unless the data decides them or a branch.
  std::optional<std::vector<Shape>> prepare(const std::vector<Shape>& inputs) const;

  /// False if the model keeps weights in other files.
  bool self_contained() const;

  /// What the latest run did. Before any run, what a run on zeros at the declared shapes would do.
  PlanInfo plan() const;

  /// What has not gone as the options asked, so far: a backend that is absent or failed, or a GPU that is not one.
  std::vector<std::string> warnings() const;

  const std::map<std::string, std::string>& metadata() const { return info().metadata; }
  const std::vector<std::string>& labels() const { return info().labels; }
};

}  // namespace dunnock
