// Dunnock's C API. It is stable: later versions only add to it.
//
// A function that can fail returns a status, and no exception ever leaves one. Strings are UTF-8, and end with a null.
#ifndef DUNNOCK_DUNNOCK_H
#define DUNNOCK_DUNNOCK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using)

typedef struct dunnock_options dunnock_options;
typedef struct dunnock_session dunnock_session;

#pragma GCC visibility push(default)

typedef int32_t dunnock_status;
enum {
  DUNNOCK_OK = 0,
  DUNNOCK_ERROR = 1,        ///< None of the others. Take a code that you do not know as this one.
  DUNNOCK_MODEL_ERROR = 2,  ///< The model cannot be read, or is not valid.
  DUNNOCK_UNSUPPORTED = 3,  ///< The model is valid, but needs something that Dunnock does not have.
  DUNNOCK_INPUT_ERROR = 4,  ///< An argument is wrong.
  DUNNOCK_RUN_ERROR = 5,    ///< A run could not finish, or memory ran out.
  DUNNOCK_LIMIT_ERROR = 6,  ///< The model needs more than a limit allows.
  DUNNOCK_CANCELLED = 7,    ///< The run was cancelled.
};

/// Why this thread's latest failed call failed. The text lasts until its next failure.
const char* dunnock_last_error(void);

/// As "1.2.3".
const char* dunnock_version(void);

/// Frees a string that a function here handed over.
void dunnock_free(char* text);

// Tensors.

typedef int32_t dunnock_dtype;
enum {
  DUNNOCK_FLOAT32 = 0,
  DUNNOCK_FLOAT64 = 1,
  DUNNOCK_FLOAT16 = 2,
  DUNNOCK_BFLOAT16 = 3,
  DUNNOCK_INT8 = 4,
  DUNNOCK_UINT8 = 5,
  DUNNOCK_INT16 = 6,
  DUNNOCK_UINT16 = 7,
  DUNNOCK_INT32 = 8,
  DUNNOCK_UINT32 = 9,
  DUNNOCK_INT64 = 10,
  DUNNOCK_UINT64 = 11,
  DUNNOCK_BOOL = 12,
  DUNNOCK_COMPLEX64 = 13,
};

#define DUNNOCK_MAX_RANK 12

/// A dense, row-major array.
typedef struct dunnock_tensor {
  dunnock_dtype dtype;
  int32_t rank;
  int64_t shape[DUNNOCK_MAX_RANK];
  void* data;
  void* owner;  ///< Null if the memory is the caller's. Otherwise `dunnock_tensor_release` frees it.
} dunnock_tensor;

/// The size of its data in bytes, or 0 if its type or shape is not valid.
size_t dunnock_tensor_bytes(const dunnock_tensor* tensor);

/// Frees the memory if Dunnock allocated it, and sets every field to zero.
void dunnock_tensor_release(dunnock_tensor* tensor);

/// real = (stored - zero point) * scale. There are none for plain numbers, one for a whole tensor, or one for each
/// index of `axis`. If `block` is not 0, so many indices of `axis` share one, and they vary along the other axes too.
typedef struct dunnock_quantization {
  size_t count;
  const float* scales;
  const int32_t* zero_points;
  int32_t axis;
  int64_t block;
} dunnock_quantization;

/// An input or output, as the model declares it. Its pointers last as long as the session.
typedef struct dunnock_tensor_info {
  const char* name;
  dunnock_dtype dtype;
  int32_t rank;                     ///< -1 if the model does not say.
  int64_t shape[DUNNOCK_MAX_RANK];  ///< -1 marks a dimension that takes any size.
  dunnock_quantization quantization;
} dunnock_tensor_info;

/// Makes a new float32 tensor of the real numbers that `stored` stands for. `quantization` may be null.
dunnock_status dunnock_to_float(const dunnock_tensor* stored, const dunnock_quantization* quantization,
                                dunnock_tensor* reals);
/// Makes a new tensor of `dtype` that stands for `reals`, saturating.
dunnock_status dunnock_from_float(const dunnock_tensor* reals, dunnock_dtype dtype,
                                  const dunnock_quantization* quantization, dunnock_tensor* stored);

// Options. Each is described at the field of dunnock::SessionOptions with its name.

dunnock_status dunnock_options_create(dunnock_options** options);
void dunnock_options_destroy(dunnock_options* options);

/// Names with commas between them, as "opencl,cpu".
dunnock_status dunnock_options_set_backends(dunnock_options* options, const char* backends);
dunnock_status dunnock_options_set_threads(dunnock_options* options, int32_t threads);
/// "fp32" or "fp16".
dunnock_status dunnock_options_set_precision(dunnock_options* options, const char* precision);
dunnock_status dunnock_options_set_shape(dunnock_options* options, const char* input, const int64_t* shape,
                                         int32_t rank);
dunnock_status dunnock_options_add_output(dunnock_options* options, const char* tensor);
dunnock_status dunnock_options_set_signature(dunnock_options* options, const char* signature);
/// "rank", "operators", "nesting", "memory" or "seconds", as in dunnock::Limits.
dunnock_status dunnock_options_set_limit(dunnock_options* options, const char* name, double value);
/// An index, as "1", or a part of a name.
dunnock_status dunnock_options_set_device(dunnock_options* options, const char* device);
dunnock_status dunnock_options_set_opencl_library(dunnock_options* options, const char* path);
dunnock_status dunnock_options_set_cache_dir(dunnock_options* options, const char* path);

// Sessions. One without state may be run from many threads at once.

/// `options` may be null, for the defaults, and need not outlive the call. On failure, `*session` is null.
dunnock_status dunnock_session_open(const char* path, const dunnock_options* options, dunnock_session** session);
/// The model is copied.
dunnock_status dunnock_session_from_memory(const void* model, size_t bytes, const dunnock_options* options,
                                           dunnock_session** session);
/// A session with its own state and the same weights. The two may be destroyed in either order.
dunnock_status dunnock_session_stream(const dunnock_session* session, dunnock_session** stream);
void dunnock_session_destroy(dunnock_session* session);

size_t dunnock_session_input_count(const dunnock_session* session);
size_t dunnock_session_output_count(const dunnock_session* session);
dunnock_status dunnock_session_input(const dunnock_session* session, size_t index, dunnock_tensor_info* info);
dunnock_status dunnock_session_output(const dunnock_session* session, size_t index, dunnock_tensor_info* info);
dunnock_status dunnock_session_input_index(const dunnock_session* session, const char* name, size_t* index);
dunnock_status dunnock_session_output_index(const dunnock_session* session, const char* name, size_t* index);

/// What the file carries, or null if it has no such thing. The text lasts as long as the session.
const char* dunnock_session_label(const dunnock_session* session, size_t index);
const char* dunnock_session_metadata(const dunnock_session* session, const char* key);

/// Inputs and outputs are in the model's order. An output with `data` is written in place, and must have the result's
/// type and shape. One that is all zeros gets a new tensor, which the caller must release. If the run fails, nothing
/// needs releasing that did not before, and the state of a streaming model is as it was.
dunnock_status dunnock_session_run(dunnock_session* session, const dunnock_tensor* inputs, size_t input_count,
                                   dunnock_tensor* outputs, size_t output_count);
/// From any thread, or a signal handler: stops the session's runs that have begun.
void dunnock_session_cancel(dunnock_session* session);
/// Returns the state to what it was at load.
dunnock_status dunnock_session_reset(dunnock_session* session);

/// What `dunnock inspect --json`, `dunnock inspect --plan --json` and `dunnock devices --json` print. Free the text
/// with `dunnock_free`.
dunnock_status dunnock_session_info_json(const dunnock_session* session, char** json);
dunnock_status dunnock_session_plan_json(const dunnock_session* session, char** json);
dunnock_status dunnock_devices_json(char** json);

/// Adds the backend in a shared library that implements <dunnock/plugin.h>. The path must have a folder in it.
dunnock_status dunnock_load_plugin(const char* path);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
