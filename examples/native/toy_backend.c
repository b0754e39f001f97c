// A backend that adds and multiplies float32 tensors of one shape, and leaves all the rest to the next backend.
//
//   dunnock inspect model.onnx --plan --plugin ./libtoy_backend.so --backend toy,cpu
#include <dunnock/plugin.h>
#include <stdlib.h>
#include <string.h>

/// Where a step finds a tensor.
typedef struct {
  enum { kConstant, kInput, kOutput, kArena } kind;
  size_t at;
  const void* data;
} Place;

typedef struct {
  int multiplies;
  size_t elements;
  Place a, b, result;
} Step;

typedef struct {
  size_t count;
  Step steps[];
} Program;

static size_t elements_of(const dunnock_value* value) {
  size_t elements = 1;
  for (int32_t axis = 0; axis < value->rank; ++axis) elements *= (size_t)value->shape[axis];
  return elements;
}

static int is_function(const dunnock_node* node, const char* name) {
  return strcmp(node->primitive, "elementwise") == 0 && strcmp(node->attributes[0].word, name) == 0;
}

static const char* refusal(const dunnock_node* node) {
  if (!is_function(node, "add") && !is_function(node, "mul")) return "it only adds and multiplies";
  for (size_t i = 0; i < node->input_count; ++i) {
    if (node->inputs[i].dtype != DUNNOCK_FLOAT32 || node->outputs->dtype != DUNNOCK_FLOAT32)
      return "it only has float32";
    if (elements_of(&node->inputs[i]) != elements_of(node->outputs)) return "it does not broadcast";
  }
  return NULL;
}

static const char* compile(const dunnock_graph* graph, void** compiled, size_t* arena_bytes) {
  Place* places = calloc(graph->id_count, sizeof(Place));
  Program* program = places ? malloc(sizeof(Program) + graph->node_count * sizeof(Step)) : NULL;
  if (program) {
    for (size_t i = 0; i < graph->input_count; ++i) places[graph->inputs[i].id] = (Place){kInput, i};
    for (size_t i = 0; i < graph->output_count; ++i) places[graph->outputs[i].id] = (Place){kOutput, i};
    *arena_bytes = 0;
    for (program->count = 0; program->count < graph->node_count; ++program->count) {
      const dunnock_node* node = &graph->nodes[program->count];
      const size_t elements = elements_of(node->outputs);
      Place* result = &places[node->outputs->id];
      if (result->kind != kOutput) {
        *result = (Place){kArena, *arena_bytes};
        *arena_bytes += elements * sizeof(float);
      }
      for (size_t i = 0; i < 2; ++i) places[node->inputs[i].id].data = node->inputs[i].data;
      program->steps[program->count] =
          (Step){is_function(node, "mul"), elements, places[node->inputs[0].id], places[node->inputs[1].id], *result};
    }
  }
  free(places);
  *compiled = program;
  return program ? NULL : "out of memory";
}

static float* find(Place place, const void* const* inputs, void* const* outputs, char* arena) {
  const void* found = place.kind == kConstant ? place.data
                      : place.kind == kInput  ? inputs[place.at]
                      : place.kind == kOutput ? outputs[place.at]
                                              : arena + place.at;
  return (float*)found;
}

static const char* run(const void* compiled, const void* const* inputs, void* const* outputs, void* arena) {
  const Program* program = compiled;
  for (const Step* step = program->steps; step < program->steps + program->count; ++step) {
    const float* a = find(step->a, inputs, outputs, arena);
    const float* b = find(step->b, inputs, outputs, arena);
    float* result = find(step->result, inputs, outputs, arena);
    for (size_t i = 0; i < step->elements; ++i) result[i] = step->multiplies ? a[i] * b[i] : a[i] + b[i];
  }
  return NULL;
}

const dunnock_plugin* dunnock_plugin_entry(void) {
  static const dunnock_plugin plugin = {.version = DUNNOCK_PLUGIN_VERSION,
                                        .name = "toy",
                                        .description = "an example that adds and multiplies",
                                        .refusal = refusal,
                                        .compile = compile,
                                        .run = run,
                                        .release = free};
  return &plugin;
}
