#include "exercise.hpp"

#include <unistd.h>

#include <cstring>
#include <fstream>

#include "dunnock/report.hpp"

namespace dunnock::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr Limits kLimits{.operators = 2000, .memory = 4 << 20, .seconds = 0.1};
/// A file this long may have weights that a reader leaves on disk.
constexpr size_t kLeastWithHoles = 4096;
constexpr int64_t kLargestInput = 1 << 17;

/// No tensor if it would be large. Small whole numbers make valid indices and shapes, and noise makes all else.
Tensor make_input(const TensorInfo& info, Random& random, bool noise) {
  Shape shape = info.has_rank ? info.shape : info.default_shape.value_or(Shape{2, 3});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool usual = !noise && info.default_shape && info.default_shape->size() == shape.size();
    if (shape[axis] < 0) shape[axis] = usual ? (*info.default_shape)[axis] : static_cast<int64_t>(random() % 6);
  }
  if (shape.elements() > kLargestInput) return {};
  Tensor tensor(info.dtype, shape);
  const size_t width = size_of(info.dtype);
  if (!noise && info.dtype != DType::c64) {
    const Tensor reals(DType::f32, shape);
    for (float& value : reals.values<float>()) value = static_cast<float>(random() % 3);
    return from_float(reals, info.dtype);
  }
  for (size_t at = 0, end = tensor.bytes(); at < end; at += width) {
    const int64_t value = awkward_number(random, 8 * width);
    std::memcpy(static_cast<char*>(tensor.data()) + at, &value, width);
  }
  return tensor;
}

template <class F>
void unless_refused(F f) {
  try {
    f();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

struct Folder {
  fs::path path = fs::temp_directory_path() / ("dunnock-fuzz-" + std::to_string(getpid()));

  Folder() = default;
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

}  // namespace

void exercise(std::string_view contents, const std::function<Session(const SessionOptions&)>& load) {
  Random random(std::hash<std::string_view>()(contents));
  const SessionOptions options{
      .backends = {random() % 4 == 0 ? "reference" : "cpu"}, .threads = random() % 8 == 0 ? 2 : 1, .limits = kLimits};
  unless_refused([&] {
    Session session = load(options);
    for (const bool noise : {false, true}) {
      unless_refused([&] {
        std::vector<Tensor> inputs;
        for (const TensorInfo& input : session.inputs()) inputs.push_back(make_input(input, random, noise));
        session.run(inputs);
      });
    }
    if (random() % 16 != 0) return;
    to_json(session.info());
    to_dot(session.plan());
  });
}

void exercise(std::string_view contents) {
  exercise(contents, [&](const auto& options) {
    const bool from_disk = contents.size() > kLeastWithHoles || contents.contains("location");
    if (!from_disk) return Session(std::as_bytes(std::span(contents)), options);
    return Session(write_file("model", contents), options);
  });
}

fs::path write_file(const fs::path& name, std::string_view contents) {
  static const Folder folder;
  fs::path path = folder.path / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

int64_t awkward_number(Random& random, unsigned bits) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 9) - 2;
  const unsigned exponent = random() % 4 == 0 ? bits - 1 - random() % 2 : random() % bits;
  const uint64_t near = (uint64_t{1} << exponent) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 4 == 0 ? 0 - near : near);
}

}  // namespace dunnock::fuzz
