// dunnock run
#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands/commands.hpp"
#include "files.hpp"
#include "formats/labels.hpp"
#include "formats/npy.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "tensors.hpp"
#include "watched_session.hpp"

namespace dunnock::cli {
namespace {

constexpr size_t kDefaultTop = 5;
constexpr size_t kValuesShown = 12;

struct Result {
  const TensorInfo& info;
  Tensor stored, reals;
  std::span<const std::string> labels{};
  std::vector<std::vector<size_t>> best{};  ///< For each row of scores, the best classes in order.
  std::filesystem::path file{};

  /// How many scores a row has, if the shape is [classes] or [rows, classes] with any dimensions of 1. Otherwise 0.
  size_t classes() const {
    const Shape& shape = reals.shape();
    const Shape row = shape.sub(shape.size() > 1 ? 1 : 0);
    const auto long_axes = std::ranges::count_if(row, [](int64_t size) { return size > 1; });
    return long_axes == 1 && reals.size() > 0 ? static_cast<size_t>(row.elements()) : 0;
  }
  float score(size_t row, size_t index) const { return reals.values<float>()[row * classes() + index]; }
  std::string label(size_t index) const { return labels.empty() ? std::string() : labels[index]; }

  /// Element i, with every digit of a plain integer or a double.
  Json value(size_t i) const {
    if (!info.quantization) {
      switch (stored.dtype()) {
        case DType::boolean: return static_cast<const uint8_t*>(stored.data())[i] != 0;
        case DType::f64: return stored.values<double>()[i];
        case DType::i32: return stored.values<int32_t>()[i];
        case DType::u32: return stored.values<uint32_t>()[i];
        case DType::i64: return stored.values<int64_t>()[i];
        case DType::u64: return stored.values<uint64_t>()[i];
        case DType::i8:
        case DType::u8:
        case DType::i16:
        case DType::u16: return static_cast<int>(reals.values<float>()[i]);
        default: break;
      }
    }
    return reals.values<float>()[i];
  }
};

/// Ties go to the lower index, and NaN comes last.
void rank(Result& result, size_t count) {
  const size_t classes = result.classes();
  for (auto scores = result.reals.values<float>(); !scores.empty(); scores = scores.subspan(classes)) {
    std::vector<size_t>& order = result.best.emplace_back(classes);
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
      return std::pair(!std::isnan(scores[i]), std::isnan(scores[i]) ? 0 : scores[i]);
    });
    order.resize(std::min(count, classes));
  }
}

/// Ranks the outputs that the labels fit or, with --top, all that hold scores.
void rank_all(std::vector<Result>& results, const std::vector<std::string>& labels, const Options& options) {
  std::vector<std::string> lengths;
  bool labelled = false;
  for (Result& result : results) {
    if (result.classes() == 0) continue;
    lengths.push_back(text("output '{}' has {} scores", result.info.name, result.classes()));
    if (result.classes() == labels.size()) result.labels = labels;
    labelled |= !result.labels.empty();
    if (options.top || !result.labels.empty()) rank(result, options.top.value_or(kDefaultTop));
  }
  const std::string found = lengths.empty() ? "no output is a list of scores" : join(lengths);
  if (!labelled && !options.labels.empty())
    refuse("{} has {} labels, but {}", options.labels.string(), labels.size(), found);
  if (options.top && lengths.empty()) warn("--top does not apply: " + found);
  if (options.top && !lengths.empty() && !labels.empty() && !labelled)
    warn(text("the model has {} labels, but {}", labels.size(), found));
}

void save_all(std::vector<Result>& results, const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error) refuse("cannot make the folder {}: {}", folder.string(), error.message());
  std::vector<std::string> names;
  std::ranges::transform(results, std::back_inserter(names), [](const Result& result) { return result.info.name; });
  names = file_names(names, ".npy");
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].file = folder / names[i];
    replace_file(results[i].file, encode_npy(results[i].stored));
  }
}

void show_values(const Result& result) {
  const std::span<float> reals = result.reals.values<float>();
  if (reals.empty()) return;
  std::string line = " ";
  for (size_t i = 0; i < std::min(reals.size(), kValuesShown); ++i) {
    const Json value = result.value(i);
    line += " " + (value.is_number_float() ? text("{:.6g}", value.get<double>()) : value.dump());
  }
  print(reals.size() > kValuesShown ? line + " ..." : line);
  if (reals.size() <= kValuesShown) return;
  const auto [least, most] = std::ranges::minmax(reals);
  const double mean = std::accumulate(reals.begin(), reals.end(), 0.0) / static_cast<double>(reals.size());
  print(text("  min {:.6g}, mean {:.6g}, max {:.6g}", least, mean, most));
}

void show(const Result& result) {
  print(text("{}: {} {}{}", result.info.name, to_string(result.stored.dtype()), to_string(result.stored.shape()),
             result.file.empty() ? "" : ", saved as " + result.file.string()));
  if (result.best.empty()) show_values(result);
  for (size_t row = 0; row < result.best.size(); ++row) {
    if (result.best.size() > 1) print(text(" row {}", row));
    Table table("rrl");
    for (const size_t index : result.best[row]) {
      table.add({std::to_string(index), text("{:.4f}", result.score(row, index)), result.label(index)});
    }
    table.print();
  }
}

Json describe(const Result& result) {
  const Shape& shape = result.stored.shape();
  Json out{{"name", result.info.name},
           {"dtype", to_string(result.stored.dtype())},
           {"shape", std::vector(shape.begin(), shape.end())}};
  if (!result.file.empty()) out["file"] = result.file.string();
  for (size_t row = 0; row < result.best.size(); ++row) {
    for (const size_t index : result.best[row]) {
      Json& entry = out["top"].emplace_back(Json{{"row", row}, {"index", index}, {"score", result.score(row, index)}});
      if (!result.labels.empty()) entry["label"] = result.label(index);
    }
  }
  if (result.file.empty() && result.best.empty()) {
    Json& values = out["values"] = Json::array();
    for (size_t i = 0, count = result.reals.size(); i < count; ++i) values.push_back(result.value(i));
  }
  return out;
}

}  // namespace

void run(const Options& options) {
  WatchedSession session(options.model, options.session);
  const std::vector<Tensor> outputs = session.run(load_inputs(session, options, Missing::refuse));

  std::vector<Result> results;
  results.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back({session.outputs()[i], outputs[i], real_values(outputs[i], session.outputs()[i])});
  }
  const auto fits = [&](size_t count) { return std::ranges::contains(results, count, &Result::classes); };
  const std::vector<std::string> labels = options.labels.empty() ? session.labels() : read_labels(options.labels, fits);
  rank_all(results, labels, options);
  if (!options.output_folder.empty()) save_all(results, options.output_folder);

  if (!options.json) {
    std::ranges::for_each(results, show);
    return;
  }
  Json described = Json::array();
  for (const Result& result : results) described.push_back(describe(result));
  print_document({{"outputs", std::move(described)}});
}

}  // namespace dunnock::cli
