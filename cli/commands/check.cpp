// dunnock check
#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "commands/commands.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "tensors.hpp"
#include "watched_session.hpp"

namespace dunnock::cli {
namespace {

// The numerical contract's bounds.
constexpr double kFloat32Error = 1e-4, kFloat16Error = 1e-2, kQuantizedSteps = 2;
/// Quantizing the activations costs each operator about a hundredth, and that adds up through a model.
constexpr double kDynamicRangeError = 0.1;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// How far one tensor is from the reference's.
struct Distance {
  std::string tensor;
  const char* measure;
  double value, allowed;

  bool passes() const { return value <= allowed; }
  std::string show() const { return text("{} {:.3g}, allowed {:g}", measure, value, allowed); }
  Json describe() const {
    return {{"tensor", tensor}, {"measure", measure}, {"value", value}, {"allowed", allowed}, {"agrees", passes()}};
  }
};

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i], e = expected[i];
    if (std::isfinite(a) && std::isfinite(e)) {
      error += (a - e) * (a - e);
      size += e * e;
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return kInfinity;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

Distance measure(const TensorInfo& info, const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) return {info.name, "difference in shape", kInfinity, 0};
  if (info.quantization) {
    const Tensor a = to_float(actual), e = to_float(expected);
    const std::span<float> ours = a.values<float>(), theirs = e.values<float>();
    float steps = 0;
    for (size_t i = 0; i < ours.size(); ++i) steps = std::max(steps, std::abs(ours[i] - theirs[i]));
    return {info.name, "steps apart", steps, kQuantizedSteps};
  }
  if (is_float(actual.dtype()) || actual.dtype() == DType::c64) {
    const bool is_half = size_of(actual.dtype()) == 2;
    const double error =
        relative_error(real_values(actual, info).values<float>(), real_values(expected, info).values<float>());
    return {info.name, "relative error", error, is_half ? std::max(tolerance, kFloat16Error) : tolerance};
  }
  const size_t width = size_of(actual.dtype());
  const auto* a = static_cast<const char*>(actual.data());
  const auto* e = static_cast<const char*>(expected.data());
  double unequal = 0;
  for (size_t at = 0, end = actual.bytes(); at < end; at += width)
    unequal += std::equal(a + at, a + at + width, e + at) ? 0 : 1;
  return {info.name, "unequal elements", unequal, 0};
}

struct Divergence {
  size_t position;
  Distance distance;
  bool only_when_fused;
};

class Checker {
 public:
  explicit Checker(const Options& options) : options_(options) {
    const WatchedSession session(options.model, options.session);
    operators_ = session.info().operators;
    inputs_ = load_inputs(session, options, Missing::invent);
  }

  const std::vector<OperatorInfo>& operators() const { return operators_; }

  /// Runs both sides for these tensors, or if there are none for the model's outputs.
  std::vector<Distance> compare(std::vector<TensorRef> tensors) const {
    SessionOptions tested = options_.session;
    tested.outputs = std::move(tensors);
    SessionOptions plain = tested;
    plain.backends = {"reference"};
    plain.precision = Precision::fp32;
    Session session(options_.model, tested);
    const std::vector<Tensor> actual = session.run(inputs_);
    const std::vector<Tensor> expected = Session(options_.model, plain).run(inputs_);
    const bool quantizes = std::ranges::any_of(session.plan().steps,
                                               [](const StepInfo& step) { return step.kernel.starts_with("dynamic"); });
    const double tolerance = options_.tolerance.value_or(quantizes                             ? kDynamicRangeError
                                                         : tested.precision == Precision::fp16 ? kFloat16Error
                                                                                               : kFloat32Error);
    std::vector<Distance> distances;
    for (size_t i = 0; i < actual.size(); ++i)
      distances.push_back(measure(session.outputs()[i], actual[i], expected[i], tolerance));
    return distances;
  }

  /// The first of the operators from `first` up to `last` that diverges, when all their results are asked for.
  std::optional<Divergence> first_among(size_t first, size_t last) const {
    std::vector<TensorRef> tensors;
    std::vector<size_t> makers;
    std::set<std::string> seen;
    for (size_t position = first; position < last; ++position) {
      for (const std::string& name : operators_[position].outputs) {
        if (!seen.insert(name).second) continue;
        tensors.emplace_back(name);
        makers.push_back(position);
      }
    }
    if (tensors.empty()) return {};
    const std::vector<Distance> distances = compare(std::move(tensors));
    const auto bad = std::ranges::find_if_not(distances, &Distance::passes);
    if (bad == distances.end()) return {};
    return Divergence{makers[static_cast<size_t>(bad - distances.begin())], *bad, false};
  }

  /// Asking for every result keeps operators from fusing. This asks for one at a time, and bisects.
  std::optional<Divergence> first_fused() const {
    std::optional<Divergence> found;
    for (size_t good = 0, bad = operators_.size(); good < bad;) {
      const size_t middle = (good + bad) / 2;
      if (std::optional<Divergence> divergence = first_among(middle, middle + 1)) {
        found = Divergence{middle, std::move(divergence->distance), true};
        bad = middle;
      } else {
        good = middle + 1;
      }
    }
    return found;
  }

 private:
  const Options& options_;
  std::vector<OperatorInfo> operators_;
  std::vector<Tensor> inputs_;
};

}  // namespace

void check(const Options& options) {
  constexpr size_t kParts = 3;
  const Checker checker(options);
  show_progress("checking", 0, kParts);
  const std::vector<Distance> outputs = checker.compare(options.session.outputs);
  show_progress("checking", 1, kParts);
  const bool agrees = std::ranges::all_of(outputs, &Distance::passes);
  std::optional<Divergence> divergence = checker.first_among(0, checker.operators().size());
  show_progress("checking", 2, kParts);
  if (!divergence && !agrees) divergence = checker.first_fused();
  show_progress("checking", kParts, kParts);
  const OperatorInfo* op = divergence ? &checker.operators()[divergence->position] : nullptr;

  if (options.json) {
    Json report{{"agrees", agrees}, {"outputs", Json::array()}, {"first_divergence", nullptr}};
    for (const Distance& output : outputs) report["outputs"].push_back(output.describe());
    if (divergence) {
      Json& first = report["first_divergence"] = {{"operator", divergence->position},
                                                  {"type", op->type},
                                                  {"name", op->name},
                                                  {"only_when_fused", divergence->only_when_fused}};
      first.update(divergence->distance.describe());
    }
    print_document(report);
  } else {
    Table table("lll");
    for (const Distance& output : outputs)
      table.add({output.passes() ? "agrees" : "DIFFERS", output.tensor, output.show()});
    table.print();
    if (divergence) {
      print(text("The first to diverge{} is operator {}, {} {}: {}",
                 divergence->only_when_fused ? ", only when fused," : "", divergence->position, op->type, op->name,
                 divergence->distance.show()));
    }
    if (agrees) {
      print(
          divergence
              ? "The outputs still agree with reference: that result may be ill-conditioned, or hidden by these inputs."
              : text("All {} operators agree with reference.", checker.operators().size()));
    }
  }
  if (!agrees)
    throw Error(text("{}: {} does not agree with reference", options.model.string(), join(options.session.backends)));
}

}  // namespace dunnock::cli
