// The C API, over the C++ one.
#include <cstdlib>
#include <cstring>
#include <new>
#include <sstream>

#include "base/c_types.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "dunnock/extend.hpp"
#include "dunnock/report.hpp"
#include "dunnock/session.hpp"

using namespace dunnock;

struct __attribute__((visibility("hidden"))) dunnock_options : SessionOptions {};

/// A stream, and the session that it came from, which may be the same object.
struct __attribute__((visibility("hidden"))) dunnock_session {
  std::shared_ptr<Session> session;
  std::shared_ptr<Stream> stream;
};

namespace {

constexpr const char* kOutOfMemory = "out of memory";
thread_local std::string error_storage;
thread_local const char* error_text = "";

dunnock_status report(dunnock_status status, const char* message) noexcept {
  try {
    error_text = error_storage.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    error_text = kOutOfMemory;
  }
  return status;
}

/// Call in a `catch`.
dunnock_status report_exception() noexcept {
  try {
    throw;
  } catch (const ModelError& error) {
    return report(DUNNOCK_MODEL_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return report(DUNNOCK_UNSUPPORTED, error.what());
  } catch (const InputError& error) {
    return report(DUNNOCK_INPUT_ERROR, error.what());
  } catch (const LimitError& error) {
    return report(DUNNOCK_LIMIT_ERROR, error.what());
  } catch (const CancelledError& error) {
    return report(DUNNOCK_CANCELLED, error.what());
  } catch (const RunError& error) {
    return report(DUNNOCK_RUN_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return report(DUNNOCK_RUN_ERROR, kOutOfMemory);
  } catch (const std::exception& error) {
    return report(DUNNOCK_ERROR, error.what());
  } catch (...) {
    return report(DUNNOCK_ERROR, "a custom operator threw something that is not a std::exception");
  }
}

template <class Work>
dunnock_status guarded(const Work& work) noexcept {
  try {
    work();
    return DUNNOCK_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  require<InputError>(pointer != nullptr, "the argument '{}' is null", name);
  return pointer;
}
#define GIVEN(argument) not_null(argument, #argument)

DType to_dtype(dunnock_dtype dtype) {
  require<InputError>(dtype >= 0 && dtype <= DUNNOCK_COMPLEX64, "there is no element type {}", dtype);
  return static_cast<DType>(dtype);
}

Shape to_shape(const int64_t* shape, int32_t rank) {
  require<InputError>(rank >= 0 && rank <= DUNNOCK_MAX_RANK, "a rank of {} is not from 0 to {}", rank,
                      DUNNOCK_MAX_RANK);
  const Shape dims(rank > 0 ? GIVEN(shape) : shape, shape + rank);
  require<InputError>(std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; }),
                      "the shape {} has a negative dimension", dims);
  return dims;
}

Tensor view_of(const dunnock_tensor& tensor) {
  return {to_dtype(tensor.dtype), to_shape(tensor.shape, tensor.rank), tensor.data};
}

/// `Form` is a tensor or its description.
template <class Form>
Form with_type(DType dtype, const Shape& shape) {
  Form form{.dtype = static_cast<dunnock_dtype>(dtype), .rank = static_cast<int32_t>(shape.size())};
  std::ranges::copy(shape, form.shape);
  return form;
}

dunnock_tensor hand_over(std::unique_ptr<Tensor> tensor) {
  auto result = with_type<dunnock_tensor>(tensor->dtype(), tensor->shape());
  result.data = tensor->data();
  result.owner = tensor.release();
  return result;
}

template <class Convert>
dunnock_status convert(const dunnock_tensor* source, const dunnock_quantization* quantization, dunnock_tensor* result,
                       const Convert& conversion) {
  return guarded([&] {
    const Tensor view = view_of(*GIVEN(source));
    require<InputError>(view.data() != nullptr || view.size() == 0, "the tensor has no data");
    std::optional<Quantization> scaling;
    if (quantization != nullptr && quantization->count > 0) {
      const auto& [count, scales, zero_points, axis, block] = *quantization;
      scaling = {{not_null(scales, "scales"), scales + count},
                 {not_null(zero_points, "zero_points"), zero_points + count},
                 axis,
                 block};
    }
    dunnock_tensor& target = *GIVEN(result);
    target = hand_over(std::make_unique<Tensor>(conversion(view, scaling ? &*scaling : nullptr)));
  });
}

void describe(const std::vector<TensorInfo>& tensors, size_t index, const char* role, dunnock_tensor_info* info) {
  require<InputError>(index < tensors.size(), "there is no {} {}: the model has {}", role, index, tensors.size());
  const TensorInfo& tensor = tensors[index];
  *GIVEN(info) = with_type<dunnock_tensor_info>(tensor.dtype, tensor.shape);
  info->name = tensor.name.c_str();
  if (!tensor.has_rank) info->rank = -1;
  info->quantization = c_view(tensor.quantization ? &*tensor.quantization : nullptr);
}

template <class Source>
dunnock_status load(const Source& source, const dunnock_options* options, dunnock_session** session) {
  return guarded([&] {
    *GIVEN(session) = nullptr;
    const auto loaded = std::make_shared<Session>(source(), options != nullptr ? *options : dunnock_options());
    *session = new dunnock_session{loaded, loaded};
  });
}

template <class Make>
dunnock_status hand_over_json(char** json, const Make& make) {
  return guarded([&] {
    *GIVEN(json) = nullptr;
    *json = strdup(to_json(make()).c_str());
    if (*json == nullptr) throw std::bad_alloc();
  });
}

}  // namespace

const char* dunnock_last_error() { return error_text; }
const char* dunnock_version() { return DUNNOCK_VERSION; }
void dunnock_free(char* text) { std::free(text); }

size_t dunnock_tensor_bytes(const dunnock_tensor* tensor) {
  size_t bytes = 0;
  guarded([&] { bytes = view_of(*GIVEN(tensor)).bytes(); });
  return bytes;
}

void dunnock_tensor_release(dunnock_tensor* tensor) {
  if (tensor != nullptr) delete static_cast<Tensor*>(std::exchange(*tensor, {}).owner);
}

dunnock_status dunnock_to_float(const dunnock_tensor* stored, const dunnock_quantization* quantization,
                                dunnock_tensor* reals) {
  return convert(stored, quantization, reals, to_float);
}

dunnock_status dunnock_from_float(const dunnock_tensor* reals, dunnock_dtype dtype,
                                  const dunnock_quantization* quantization, dunnock_tensor* stored) {
  return convert(reals, quantization, stored, [dtype](const Tensor& view, const Quantization* scaling) {
    return from_float(view, to_dtype(dtype), scaling);
  });
}

dunnock_status dunnock_options_create(dunnock_options** options) {
  return guarded([&] {
    *GIVEN(options) = nullptr;
    *options = new dunnock_options;
  });
}

void dunnock_options_destroy(dunnock_options* options) { delete options; }

dunnock_status dunnock_options_set_backends(dunnock_options* options, const char* backends) {
  return guarded([&] {
    std::istringstream list(GIVEN(backends));
    GIVEN(options)->backends.clear();
    for (std::string name; std::getline(list >> std::ws, name, ',');) options->backends.push_back(name);
  });
}

dunnock_status dunnock_options_set_threads(dunnock_options* options, int32_t threads) {
  return guarded([&] { GIVEN(options)->threads = threads; });
}

dunnock_status dunnock_options_set_limit(dunnock_options* options, const char* name, double value) {
  return guarded([&] {
    Limits& limits = GIVEN(options)->limits;
    const std::string_view wanted = GIVEN(name);
    require<InputError>(value >= 0, "the {} limit is {}, and must be 0 or more", wanted, value);
    const std::map<std::string_view, int64_t*> counts{{"rank", &limits.rank},
                                                      {"operators", &limits.operators},
                                                      {"nesting", &limits.nesting},
                                                      {"memory", &limits.memory}};
    if (wanted == "seconds") {
      limits.seconds = value;
    } else {
      require<InputError>(counts.contains(wanted), "there is no limit '{}'", wanted);
      *counts.at(wanted) = saturate<int64_t>(value);
    }
  });
}

dunnock_status dunnock_options_set_precision(dunnock_options* options, const char* precision) {
  return guarded([&] {
    const std::string_view name = GIVEN(precision);
    require<InputError>(name == "fp32" || name == "fp16", "the precision must be fp32 or fp16, not '{}'", name);
    GIVEN(options)->precision = name == "fp16" ? Precision::fp16 : Precision::fp32;
  });
}

dunnock_status dunnock_options_set_shape(dunnock_options* options, const char* input, const int64_t* shape,
                                         int32_t rank) {
  return guarded([&] { GIVEN(options)->shapes[GIVEN(input)] = to_shape(shape, rank); });
}

dunnock_status dunnock_options_add_output(dunnock_options* options, const char* tensor) {
  return guarded([&] { GIVEN(options)->outputs.emplace_back(std::string(GIVEN(tensor))); });
}

dunnock_status dunnock_options_set_signature(dunnock_options* options, const char* signature) {
  return guarded([&] { GIVEN(options)->signature = GIVEN(signature); });
}

dunnock_status dunnock_options_set_device(dunnock_options* options, const char* device) {
  return guarded([&] { GIVEN(options)->device = GIVEN(device); });
}

dunnock_status dunnock_options_set_opencl_library(dunnock_options* options, const char* path) {
  return guarded([&] { GIVEN(options)->opencl_library = GIVEN(path); });
}

dunnock_status dunnock_options_set_cache_dir(dunnock_options* options, const char* path) {
  return guarded([&] { GIVEN(options)->cache_dir = GIVEN(path); });
}

dunnock_status dunnock_session_open(const char* path, const dunnock_options* options, dunnock_session** session) {
  return load([&] { return std::filesystem::path(GIVEN(path)); }, options, session);
}

dunnock_status dunnock_session_from_memory(const void* model, size_t bytes, const dunnock_options* options,
                                           dunnock_session** session) {
  return load([&] { return std::span(static_cast<const std::byte*>(GIVEN(model)), bytes); }, options, session);
}

dunnock_status dunnock_session_stream(const dunnock_session* session, dunnock_session** stream) {
  return guarded([&] {
    *GIVEN(stream) = nullptr;
    *stream = new dunnock_session{GIVEN(session)->session, std::make_shared<Stream>(session->session->stream())};
  });
}

void dunnock_session_destroy(dunnock_session* session) { delete session; }

size_t dunnock_session_input_count(const dunnock_session* session) {
  return session != nullptr ? session->stream->inputs().size() : 0;
}

size_t dunnock_session_output_count(const dunnock_session* session) {
  return session != nullptr ? session->stream->outputs().size() : 0;
}

dunnock_status dunnock_session_input(const dunnock_session* session, size_t index, dunnock_tensor_info* info) {
  return guarded([&] { describe(GIVEN(session)->stream->inputs(), index, "input", info); });
}

dunnock_status dunnock_session_output(const dunnock_session* session, size_t index, dunnock_tensor_info* info) {
  return guarded([&] { describe(GIVEN(session)->stream->outputs(), index, "output", info); });
}

dunnock_status dunnock_session_input_index(const dunnock_session* session, const char* name, size_t* index) {
  return guarded([&] { *GIVEN(index) = GIVEN(session)->stream->input_index(GIVEN(name)); });
}

dunnock_status dunnock_session_output_index(const dunnock_session* session, const char* name, size_t* index) {
  return guarded([&] { *GIVEN(index) = GIVEN(session)->stream->output_index(GIVEN(name)); });
}

const char* dunnock_session_label(const dunnock_session* session, size_t index) {
  if (session == nullptr || index >= session->session->labels().size()) return nullptr;
  return session->session->labels()[index].c_str();
}

const char* dunnock_session_metadata(const dunnock_session* session, const char* key) {
  if (session == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : session->session->metadata()) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

dunnock_status dunnock_session_run(dunnock_session* session, const dunnock_tensor* inputs, size_t input_count,
                                   dunnock_tensor* outputs, size_t output_count) {
  return guarded([&] {
    std::vector<Tensor> in, out(output_count);
    in.reserve(input_count);
    for (size_t i = 0; i < input_count; ++i) in.push_back(view_of(GIVEN(inputs)[i]));
    // These are allocated first, so that nothing can fail once the run has changed the state.
    std::vector<std::pair<size_t, std::unique_ptr<Tensor>>> fresh;
    for (size_t i = 0; i < output_count; ++i) {
      if (GIVEN(outputs)[i].data != nullptr || outputs[i].owner != nullptr) {
        out[i] = view_of(outputs[i]);
      } else {
        fresh.emplace_back(i, std::make_unique<Tensor>());
      }
    }
    GIVEN(session)->stream->run(in, out);
    for (auto& [i, owner] : fresh) {
      *owner = std::move(out[i]);
      outputs[i] = hand_over(std::move(owner));
    }
  });
}

void dunnock_session_cancel(dunnock_session* session) {
  if (session != nullptr) session->stream->cancel();
}

dunnock_status dunnock_session_reset(dunnock_session* session) {
  return guarded([&] { GIVEN(session)->stream->reset(); });
}

dunnock_status dunnock_session_info_json(const dunnock_session* session, char** json) {
  return hand_over_json(json, [&] { return GIVEN(session)->session->info(); });
}

dunnock_status dunnock_session_plan_json(const dunnock_session* session, char** json) {
  return hand_over_json(json, [&] { return GIVEN(session)->session->plan(); });
}

dunnock_status dunnock_devices_json(char** json) {
  return hand_over_json(json, [] { return devices(); });
}

dunnock_status dunnock_load_plugin(const char* path) {
  return guarded([&] { load_plugin(GIVEN(path)); });
}
