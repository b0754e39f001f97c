// Loading a model.
#include "dunnock/session.hpp"

#include <algorithm>

#include "api/backends.hpp"
#include "api/engine.hpp"
#include "api/formats.hpp"
#include "dunnock/spelling.hpp"

namespace dunnock {
namespace api {
namespace {

std::vector<ir::Element> input_elements(const ModelInfo& info) {
  std::vector<ir::Element> elements;
  elements.reserve(info.inputs.size());
  for (const TensorInfo& input : info.inputs) {
    elements.push_back(input.quantization ? ir::Element(input.dtype, *input.quantization) : ir::Element(input.dtype));
  }
  return elements;
}

/// As "[batch, 224, 224, 3]".
std::string declared_shape(const TensorInfo& info) {
  std::vector<std::string> dims;
  for (size_t axis = 0; axis < info.shape.size(); ++axis) {
    const bool named = axis < info.dim_names.size() && !info.dim_names[axis].empty();
    dims.push_back(info.shape[axis] >= 0 ? text("{}", info.shape[axis]) : named ? info.dim_names[axis] : "?");
  }
  return "[" + join(dims) + "]";
}

bool is_known(const Shape& shape) {
  return std::none_of(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; });
}

bool is_fixed(const TensorInfo& info) { return info.has_rank && is_known(info.shape); }

std::shared_ptr<Engine> start(const std::string& name, const SessionOptions& options,
                              const std::function<std::shared_ptr<const Model>()>& read) {
  return naming_errors(name, [&] {
    const auto allowance = std::make_shared<Allowance>(options.limits, options.cancelled);
    const Watch watch(allowance);
    return std::make_shared<Engine>(read(), name, options, allowance);
  });
}

}  // namespace

size_t index_by_name(const std::vector<TensorInfo>& tensors, std::string_view name, const char* role) {
  const auto found = std::find_if(tensors.begin(), tensors.end(), [&](const TensorInfo& t) { return t.name == name; });
  if (found == tensors.end()) {
    std::vector<std::string> names;
    for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
    fail<InputError>("there is no {0} '{1}'{2}; the {0}s are '{3}'", role, name, did_you_mean(name, names),
                     join(names, "', '"));
  }
  return found - tensors.begin();
}

Engine::Engine(std::shared_ptr<const Model> model, std::string name, const SessionOptions& options,
               std::shared_ptr<Allowance> allowance)
    : name_(std::move(name)),
      allowance_(std::move(allowance)),
      info_(model->info()),
      environment_{std::move(model), make_backends(options), {}, options.max_rewrites},
      executable_(
          [this](ir::Graph& graph, std::span<const ir::Value> in) { return environment_.model->build(graph, in); },
          input_elements(info_), environment_) {
  for (const auto& backend : environment_.backends) {
    if (const auto cause = backend->absence()) environment_.warnings.add(runtime::passed_over(backend->name(), *cause));
    if (const std::optional<std::string> warning = backend->warning()) environment_.warnings.add(*warning);
  }
  const std::optional<std::vector<ir::Type>> outputs =
      choose_shapes(options) ? executable_.prepare(usual_shapes_) : std::nullopt;
  const bool one_shape = std::all_of(info_.inputs.begin(), info_.inputs.end(), is_fixed);
  const bool resized =
      !std::ranges::equal(info_.inputs, environment_.model->info().inputs, {}, &TensorInfo::shape, &TensorInfo::shape);
  for (size_t i = 0; i < info_.outputs.size(); ++i) {
    TensorInfo& output = info_.outputs[i];
    if (outputs) output.default_shape = outputs->at(i).shape;
    if (outputs && one_shape) {
      if (output.shape.size() != outputs->at(i).shape.size()) output.dim_names.clear();
      output.shape = outputs->at(i).shape;
      output.has_rank = true;
    } else if (resized || options.any_shapes) {
      output.shape = Shape::filled(output.shape.size(), -1);  // the model declared it for other inputs
    }
  }
}

// Returns whether the model or the caller gave every dimension. Otherwise planning waits for the first run.
bool Engine::choose_shapes(const SessionOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    TensorInfo& input = info_.inputs[index_by_name(info_.inputs, name, "input")];
    require<InputError>(is_known(shape), "the shape {} for the input '{}' has a negative dimension", shape, name);
    input.default_shape = shape;
    if (!input.has_rank) continue;
    if (shape.size() != input.shape.size()) {
      input.shape = shape;
      input.dim_names.clear();
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (input.shape[axis] >= 0) input.shape[axis] = shape[axis];
    }
  }
  bool complete = true;
  for (const TensorInfo& input : info_.inputs) {
    Shape& shape = usual_shapes_.emplace_back(input.default_shape.value_or(input.shape));
    std::replace(shape.begin(), shape.end(), -1, 1);
    // A converter saves an open dimension as 1. That suits a batch, but an image or a sequence may be too small at it.
    const bool open_batch =
        input.has_rank && input.default_shape && input.shape.size() > 1 && is_known(input.shape.sub(1));
    complete = complete && (options.shapes.contains(input.name) || is_fixed(input) || open_batch);
  }
  for (TensorInfo& input : info_.inputs) input.has_rank = input.has_rank && !options.any_shapes;
  return complete && !options.any_shapes;
}

void Engine::check_input(size_t index, const Tensor& tensor) const {
  const TensorInfo& input = info_.inputs[index];
  require<InputError>(tensor && (tensor.data() != nullptr || tensor.size() == 0), "the input '{}' is missing",
                      input.name);
  require<InputError>(tensor.dtype() == input.dtype, "the input '{}' must be {}, not {}", input.name, input.dtype,
                      tensor.dtype());
  check_shape(index, tensor.shape());
}

void Engine::check_shape(size_t index, const Shape& shape) const {
  const TensorInfo& input = info_.inputs[index];
  const auto fits = [](int64_t declared, int64_t given) { return given >= 0 && (declared < 0 || declared == given); };
  if (input.has_rank && !std::ranges::equal(input.shape, shape, fits)) {
    fail<InputError>(
        "the input '{}' must have the shape {}, not {}; to run at another size, ask for it when loading the model",
        input.name, declared_shape(input), shape);
  }
}

}  // namespace api

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : Session(ModelFile(path), options) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : Session(ModelFile(model), options) {}

Session::Session(const ModelFile& file, const SessionOptions& options)
    : Stream(std::make_unique<Impl>(
          api::start(file.source_->name, options, [&] { return api::read_model(*file.source_, options); }))) {}

Session::Session(std::shared_ptr<const Model> model, const SessionOptions& options)
    : Stream(std::make_unique<Impl>(api::start("the graph", options, [&] {
        require<InputError>(model != nullptr, "there is no model");
        return std::move(model);
      }))) {}

Stream Session::stream() const { return Stream(std::make_unique<Impl>(impl().engine)); }

std::optional<std::vector<Shape>> Session::prepare(const std::vector<Shape>& inputs) const {
  api::Engine& engine = *impl().engine;
  return api::naming_errors(engine.name(), [&]() -> std::optional<std::vector<Shape>> {
    const Watch watch(engine.allowance(), nullptr, &impl().cancels);
    require<InputError>(inputs.size() == info().inputs.size(), "it takes {} input(s), not {}", info().inputs.size(),
                        inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) engine.check_shape(i, inputs[i]);
    const std::optional<std::vector<ir::Type>> types = engine.executable().prepare(inputs);
    if (!types) return {};
    std::vector<Shape> shapes;
    for (const ir::Type& type : *types) shapes.push_back(type.shape);
    return shapes;
  });
}

bool Session::self_contained() const { return impl().engine->model().blobs().size() <= 1; }

std::vector<std::string> Session::warnings() const { return impl().engine->warnings().list(); }

PlanInfo Session::plan() const {
  api::Engine& engine = *impl().engine;
  PlanInfo report;
  if (engine.executable().describe(report)) return report;
  std::vector<Tensor> zeros;
  const bool planned = api::naming_errors(engine.name(), [&] {
    const Watch watch(engine.allowance(), nullptr, &impl().cancels);
    if (engine.executable().prepare(engine.usual_shapes())) return true;
    for (size_t i = 0; i < inputs().size(); ++i)
      zeros.push_back(Tensor::zeros(inputs()[i].dtype, engine.usual_shapes()[i]));
    return false;
  });
  if (!planned) stream().run(zeros);
  engine.executable().describe(report);
  return report;
}

}  // namespace dunnock
