// What a session and its streams share, and what each stream has to itself.
#pragma once

#include <atomic>
#include <memory>
#include <new>
#include <stdexcept>

#include "base/watch.hpp"
#include "dunnock/session.hpp"
#include "runtime/executable.hpp"

namespace dunnock {
namespace api {

class Engine {
 public:
  /// `name` is how errors refer to the model.
  Engine(std::shared_ptr<const Model> model, std::string name, const SessionOptions& options,
         std::shared_ptr<Allowance> allowance);

  const ModelInfo& info() const { return info_; }
  const std::string& name() const { return name_; }
  const Model& model() const { return *environment_.model; }
  const std::shared_ptr<Allowance>& allowance() const { return allowance_; }
  const runtime::Warnings& warnings() const { return environment_.warnings; }
  runtime::Executable& executable() { return executable_; }

  /// Throws unless input `index` takes such a tensor.
  void check_input(size_t index, const Tensor& tensor) const;
  void check_shape(size_t index, const Shape& shape) const;
  /// The shapes that were asked for or that the model was saved at, with 1 for any dimension that is still open.
  const std::vector<Shape>& usual_shapes() const { return usual_shapes_; }

 private:
  bool choose_shapes(const SessionOptions& options);

  std::string name_;
  std::shared_ptr<Allowance> allowance_;
  ModelInfo info_;
  std::vector<Shape> usual_shapes_;
  runtime::Environment environment_;
  runtime::Executable executable_;
};

/// The position of a name among inputs or outputs, as `role` says.
size_t index_by_name(const std::vector<TensorInfo>& tensors, std::string_view name, const char* role);

/// Runs `f`, so that whatever goes wrong is an Error that names the model.
template <class F>
decltype(auto) naming_errors(const std::string& name, F f) {
  try {
    return f();
  } catch (const Error&) {
    rethrow_within(name);
  } catch (const std::bad_alloc&) {
    fail<RunError>("{}: out of memory", name);
  } catch (const std::length_error&) {
    fail<RunError>("{}: out of memory", name);
  } catch (const std::logic_error& error) {
    fail<Error>("{}: internal error: {}", name, error.what());
  }
}

}  // namespace api

struct __attribute__((visibility("hidden"))) Stream::Impl {
  explicit Impl(std::shared_ptr<api::Engine> shared) : engine(std::move(shared)) {}

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options, PlanInfo* report);

  std::shared_ptr<api::Engine> engine;
  /// Whoever sets this has `workspace` and `state`. Other threads that come meanwhile borrow spare workspaces.
  std::atomic_flag busy;
  runtime::Workspace workspace;
  runtime::State state;
  std::atomic<uint32_t> cancels{0};
  Mutex mutex;
  std::vector<runtime::Workspace> spares;
};

}  // namespace dunnock
