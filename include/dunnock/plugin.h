// A backend in a shared library. It is plain C and links to nothing, so one build serves the command, Python and C++.
//
// A plug-in is asked about each primitive of the optimized graph, compiles runs of those that it accepts, and runs
// them. All the rest goes to the next backend. No exception may leave its functions.
#ifndef DUNNOCK_PLUGIN_H
#define DUNNOCK_PLUGIN_H

#include "dunnock/dunnock.h"

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using)

/// It changes when a struct here does, or the meaning of a primitive. New primitives may come at any time.
#define DUNNOCK_PLUGIN_VERSION 1

/// A dense, row-major tensor of the graph.
typedef struct dunnock_value {
  size_t id;  ///< Tells the values of one graph apart. It is less than the graph's `id_count`.
  dunnock_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  dunnock_quantization quantization;
  int32_t is_constant;
  const void* data;  ///< In `compile`, a constant's elements, which last until `release`. Otherwise null.
} dunnock_value;

/// A choice, such as a function or a pad mode, is a `word`. Anything else is `count` numbers, and its word is null.
typedef struct dunnock_attribute {
  const char* name;
  const char* word;
  size_t count;
  const double* numbers;
} dunnock_attribute;

typedef struct dunnock_node {
  const char* primitive;  ///< Such as "conv" or "elementwise". docs/extending.md lists them.
  size_t attribute_count, input_count, output_count;
  const dunnock_attribute* attributes;
  const dunnock_value* inputs;
  const dunnock_value* outputs;
} dunnock_node;

/// Each node comes after those that it reads. The outputs are results of nodes, and all differ.
typedef struct dunnock_graph {
  size_t id_count, node_count, input_count, output_count;
  const dunnock_node* nodes;
  const dunnock_value* inputs;
  const dunnock_value* outputs;
  int32_t threads;      ///< The most that the session may use, or 0 for no limit.
  int32_t allows_fp16;  ///< Whether float arithmetic may be in 16 bits.
} dunnock_graph;

/// A function that returns a string returns null for success, and otherwise the reason, which is copied at once.
/// What a function is given only lasts for the call. Any of them may be called from several threads at once.
typedef struct dunnock_plugin {
  uint32_t version;  ///< DUNNOCK_PLUGIN_VERSION.
  const char* name;  ///< What users ask for among their backends.
  const char* description;

  /// Says why it cannot run on this machine. It may be left null.
  const char* (*unavailable)(void);
  /// Says why it cannot run this node.
  const char* (*refusal)(const dunnock_node* node);
  /// Makes a program for a graph of nodes that it did not refuse, and says how much working memory a run needs.
  const char* (*compile)(const dunnock_graph* graph, void** program, size_t* arena_bytes);
  /// Inputs and outputs are aligned for their elements, and do not overlap. The arena is aligned to 64 bytes, and is
  /// this call's alone.
  const char* (*run)(const void* program, const void* const* inputs, void* const* outputs, void* arena);
  void (*release)(void* program);
} dunnock_plugin;

/// The one function that a plug-in defines. Its result must last for ever.
__attribute__((visibility("default"))) const dunnock_plugin* dunnock_plugin_entry(void);

// NOLINTEND(modernize-use-using)
#ifdef __cplusplus
}
#endif

#endif
