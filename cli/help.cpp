#include "help.hpp"

#include <array>

#include "terminal.hpp"

namespace dunnock::cli {
namespace {

struct Example {
  std::string_view command, arguments, purpose;
};

constexpr std::array kExamples = std::to_array<Example>({
    {"run", "mobilenet.tflite photo.jpg --top 3 --labels labels.txt", "Classify a photo"},
    {"run", "model.onnx photo.jpg --fit letterbox --mean 0 --std 255 -o out",
     "Give pixels in [0, 1], and save the outputs"},
    {"run", "speech.onnx -i audio=call.wav -i state=state.npy --rate 16000", "Name the inputs, and resample a sound"},
    {"bench", "model.tflite --threads 1", "Time a model on one core"},
    {"bench", "model.onnx --shape image=1x3x480x640 --json", "Time it at a chosen size, for a script to read"},
    {"profile", "model.tflite --trace trace.json", "Find the slow steps, and save them for Perfetto"},
    {"inspect", "model.onnx", "See what a model takes and gives"},
    {"inspect", "model.onnx --plan --backend opencl,cpu", "See which steps would leave the GPU, and why"},
    {"check", "model.tflite photo.jpg", "Compare the CPU's kernels with the reference"},
    {"tune", "model.tflite", "Tune the GPU's kernels for a model, once"},
    {"devices", "--plugin ./libnpu.so", "List the devices, with those of a plug-in"},
});

}  // namespace

std::string examples(std::string_view command) {
  std::string out = "Examples:";
  std::string_view previous;
  for (const Example& example : kExamples) {
    if (command.empty() ? example.command != previous : example.command == command)
      out += text("\n  # {}\n  dunnock {} {}", example.purpose, example.command, example.arguments);
    previous = example.command;
  }
  return out;
}

}  // namespace dunnock::cli
