#include "inputs.hpp"

#include <algorithm>
#include <random>

#include "dunnock/spelling.hpp"
#include "files.hpp"
#include "formats/media.hpp"
#include "formats/npy.hpp"
#include "tensors.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

bool is_open(int64_t dim) { return dim < 0; }

/// The file for each input, or an empty path.
std::vector<fs::path> assign_files(const Session& session, const Options& options) {
  std::vector<fs::path> files(session.inputs().size());
  for (const auto& [name, path] : options.named_inputs) {
    fs::path& file = files[session.input_index(name)];
    if (!file.empty()) refuse("input '{}' is given twice", name);
    file = path;
  }
  for (const fs::path& path : options.inputs) {
    const auto vacant = std::ranges::find(files, fs::path());
    if (vacant == files.end()) {
      refuse("got {} input files, but the model takes {}", options.inputs.size() + options.named_inputs.size(),
             files.size());
    }
    *vacant = path;
  }
  return files;
}

/// The input, at the shape that --shape gives it.
TensorInfo as_requested(TensorInfo input, const Options& options) {
  if (const auto given = options.session.shapes.find(input.name); given != options.session.shapes.end()) {
    input.shape = given->second;
    input.has_rank = true;
  }
  return input;
}

/// Raw elements. Their number decides one open dimension.
Tensor raw_input(std::string_view file, const TensorInfo& input) {
  Shape shape = input.shape;
  if (!input.has_rank || std::ranges::count_if(shape, is_open) > 1) {
    refuse("input '{}' is {}, so raw data needs --shape", input.name, show_type(input));
  }
  int64_t* open = std::ranges::find_if(shape, is_open);
  if (open != shape.end()) *open = 1;
  const size_t unit = static_cast<size_t>(shape.elements()) * size_of(input.dtype);
  if (open != shape.end() && unit > 0) *open = static_cast<int64_t>(file.size() / unit);
  const Tensor view(input.dtype, shape, file.data());
  if (view.bytes() != file.size()) {
    refuse("it has {} bytes, but input '{}' is {}, which takes {}{}", file.size(), input.name, show_type(input),
           open != shape.end() ? "a multiple of " : "", unit);
  }
  return view.clone();
}

/// A file goes by its extension, or else by how it starts.
Prepared prepare(const fs::path& path, const std::string& file, const Session& session, const TensorInfo& input,
                 const Options& options) {
  const std::string extension = lowercase(path.extension().string());
  if (extension == ".bin") return {raw_input(file, input)};
  if (extension == ".npy" || file.starts_with("\x93NUMPY")) return {decode_npy(file)};
  if (extension == ".wav" || (file.starts_with("RIFF") && file.find("WAVE") == 8))
    return audio_input(file, input, session.metadata(), options.sound);
  const bool named_picture = extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".bmp";
  if (named_picture || file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG"))
    return image_input(file, input, options.image);
  refuse("an input must be .npy, .bin, .jpg, .jpeg, .png, .bmp or .wav");
}

Tensor read_input(const fs::path& path, const Session& session, const TensorInfo& input, const Options& options) {
  const std::string file = read_file(path);
  try {
    const auto [tensor, steps] = prepare(path, file, session, input, options);
    if (!steps.empty()) warn(text("{}: {}", path.string(), join(steps)));
    return tensor;
  } catch (const Error& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

Tensor invent_input(const TensorInfo& input, std::mt19937& random) {
  Shape shape = input.shape;
  if (!input.has_rank || std::ranges::any_of(shape, is_open)) {
    std::ranges::replace_if(shape, is_open, 1);
    shape = input.default_shape.value_or(shape);
    warn(text("input '{}' is {}: using {}, unless --shape says otherwise", input.name, show_type(input),
              to_string(shape)));
  }
  const bool pixels = input.dtype == DType::u8 || input.dtype == DType::i8;
  if (is_float(input.dtype)) {
    const Tensor reals(DType::f32, shape);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (float& value : reals.values<float>()) value = uniform(random);
    return from_float(reals, input.dtype);
  }
  Tensor tensor = Tensor::zeros(input.dtype, shape);
  if (pixels || input.quantization) {
    std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.bytes(),
                    [&] { return static_cast<uint8_t>(random()); });
  } else {
    warn(text("input '{}' may hold indices or settings: using zeros, unless -i gives a file", input.name));
  }
  return tensor;
}

}  // namespace

std::vector<Tensor> load_inputs(const Session& session, const Options& options, Missing missing) {
  const std::vector<fs::path> files = assign_files(session, options);
  std::mt19937 random(1);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < files.size(); ++i) {
    const TensorInfo input = as_requested(session.inputs()[i], options);
    if (files[i].empty() && missing == Missing::refuse) {
      refuse("input '{}' ({}) has no file: list one, or use -i NAME=FILE", input.name, show_type(input));
    }
    tensors.push_back(files[i].empty() ? invent_input(input, random) : read_input(files[i], session, input, options));
  }
  return tensors;
}

}  // namespace dunnock::cli
