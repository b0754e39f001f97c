// dunnock bench, dunnock profile and dunnock tune
#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>

#include "commands/commands.hpp"
#include "dunnock/report.hpp"
#include "files.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "watched_session.hpp"

namespace dunnock::cli {
namespace {

/// Bounds the memory that the samples of a tiny model take, which would otherwise show in its peak.
constexpr size_t kMostRuns = 100'000;
/// The share of the time that goes to warming caches and clocks.
constexpr double kWarmUp = 0.1;
/// The seconds between two drawings of the progress bar. Work that ends sooner shows none.
constexpr double kRedraw = 0.25;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Calls `work` at least once, and then `runs` times in all, or for `seconds` if that is not given.
template <class Work>
void repeat(std::optional<size_t> runs, double seconds, const Work& work) {
  const Stopwatch watch;
  size_t done = 0;
  for (double share = 0, next_draw = kRedraw; share < 1;) {
    work();
    const double elapsed = watch.seconds();
    share = static_cast<double>(++done) / static_cast<double>(runs.value_or(kMostRuns));
    if (!runs) share = elapsed < seconds ? std::max(share, elapsed / seconds) : 1;
    if (elapsed < next_draw && (share < 1 || next_draw == kRedraw)) continue;
    show_progress("running", static_cast<size_t>(100 * share), 100);
    next_draw = elapsed + kRedraw;
  }
}

/// By nearest rank.
double percentile(std::vector<double>& samples, double percent) {
  const auto rank = std::max(std::lround(std::ceil(percent / 100 * static_cast<double>(samples.size()))), 1L);
  std::ranges::nth_element(samples, samples.begin() + rank - 1);
  return samples[static_cast<size_t>(rank - 1)];
}

/// The process's largest resident size. getrusage would count the program that started this one too.
size_t peak_memory() {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  return size_t{std::stoul(status.substr(status.find(kField) + kField.size()))} * 1024;
}

/// Billions per second.
std::string show_rate(int64_t count, double seconds) {
  return count > 0 && seconds > 0 ? text("{:.1f}", static_cast<double>(count) / seconds / 1e9) : "";
}

void show_profile(const PlanInfo& plan, size_t runs) {
  std::map<std::string, StepInfo> kinds;
  StepInfo all{.kind = "all"};
  for (const StepInfo& step : plan.steps) {
    for (StepInfo* sum : {&kinds.try_emplace(step.kind, StepInfo{.kind = step.kind}).first->second, &all}) {
      sum->seconds += step.seconds;
      sum->macs += step.macs;
      sum->bytes += step.bytes;
    }
  }
  const auto figures = [&](const std::string& name, const StepInfo& step) {
    return std::vector{name, show_seconds(step.seconds),
                       text("{:.1f}%", all.seconds > 0 ? 100 * step.seconds / all.seconds : 0),
                       show_rate(step.macs, step.seconds), show_rate(step.bytes, step.seconds)};
  };

  Table steps("rrrrrllll");
  steps.add({"step", "time", "share", "GMAC/s", "GB/s", "backend", "kernel", "output", "source"});
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const StepInfo& step = plan.steps[i];
    std::vector<std::string> row = figures(std::to_string(i), step);
    row.insert(row.end(), {step.backend, step.kernel, step.output, show_sources(step)});
    steps.add(std::move(row));
  }
  steps.print();

  std::multimap<double, const StepInfo*, std::greater<>> slowest;
  for (const auto& [kind, sum] : kinds) slowest.emplace(sum.seconds, &sum);
  Table totals("lrrrr");
  totals.add({"kind", "time", "share", "GMAC/s", "GB/s"});
  for (const auto& [seconds, sum] : slowest) totals.add(figures(sum->kind, *sum));
  totals.add(figures(all.kind, all));
  print();
  totals.print();
  print();
  print(text("Medians of {} runs, with threads: {}", runs, plan.threads));
}

}  // namespace

void bench(const Options& options) {
  const Stopwatch loading;
  WatchedSession session(options.model, options.session);
  const double load = loading.seconds();
  const std::vector<Tensor> inputs = load_inputs(session, options, Missing::invent);
  const auto timed_run = [&] {
    const Stopwatch watch;
    session.run(inputs);
    return watch.seconds();
  };
  const double first_result = load + timed_run();

  if (!options.runs) repeat({}, options.seconds * kWarmUp, timed_run);
  std::vector<double> samples;
  repeat(options.runs, options.seconds, [&] { samples.push_back(timed_run()); });
  const size_t memory = peak_memory();
  const PlanInfo plan = session.plan();

  Json latency;
  for (const auto& [name, percent] : {std::pair{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}) {
    latency[name] = percentile(samples, percent);
  }
  latency["mean"] = std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
  if (options.json) {
    print_document({{"load_seconds", load},
                    {"first_result_seconds", first_result},
                    {"latency_seconds", latency},
                    {"runs", samples.size()},
                    {"threads", plan.threads},
                    {"peak_memory_bytes", memory},
                    {"arena_bytes", plan.arena_bytes}});
    return;
  }
  Table table("lr");
  table.add({"load", show_seconds(load)});
  table.add({"first result", show_seconds(first_result)});
  for (const auto& entry : latency.items()) table.add({"latency " + entry.key(), show_seconds(entry.value())});
  table.add({"runs", std::to_string(samples.size())});
  table.add({"threads", std::to_string(plan.threads)});
  table.add({"peak memory", show_bytes(memory)});
  table.add({"arena", show_bytes(plan.arena_bytes)});
  table.print();
}

void profile(const Options& options) {
  WatchedSession session(options.model, options.session);
  const std::vector<Tensor> inputs = load_inputs(session, options, Missing::invent);
  PlanInfo plan = session.profile(inputs);
  std::vector<std::vector<double>> samples;
  size_t runs = 0;
  repeat(options.runs, options.seconds, [&] {
    session.reset();  // so that a model with state takes the same branches each time
    plan = session.profile(inputs);
    samples.resize(plan.steps.size());
    for (size_t i = 0; i < samples.size(); ++i) samples[i].push_back(plan.steps[i].seconds);
    ++runs;
  });
  for (size_t i = 0; i < samples.size(); ++i) plan.steps[i].seconds = percentile(samples[i], 50);

  if (!options.trace.empty()) save_file(options.trace, to_trace(plan));
  if (options.json) {
    print_json(to_json(plan));
  } else {
    show_profile(plan, runs);
  }
}

void tune(const Options& options) {
  SessionOptions settings = options.session;
  if (settings.backends == SessionOptions().backends) settings.backends = {"opencl", "cpu"};
  const auto latency = [&] {
    constexpr double kSeconds = 0.5;
    WatchedSession session(options.model, settings);
    const std::vector<Tensor> inputs = load_inputs(session, options, Missing::invent);
    session.run(inputs);
    const std::vector<StepInfo> steps = session.plan().steps;
    if (!std::ranges::contains(steps, "opencl", &StepInfo::backend))
      refuse("no step runs on OpenCL, so there is nothing to tune");
    std::vector<double> samples;
    repeat({}, kSeconds, [&] {
      const Stopwatch watch;
      session.run(inputs);
      samples.push_back(watch.seconds());
    });
    return percentile(samples, 50);
  };
  const double before = latency();
  size_t kernels = 0;
  settings.tuning = [&](size_t done, size_t total) {
    show_progress("tuning", done, total);
    if (done == total) kernels += total;
  };
  const double after = latency();
  if (options.json) return print_document({{"kernels", kernels}, {"before_seconds", before}, {"after_seconds", after}});
  Table table("lr");
  table.add({"kernels tuned", std::to_string(kernels)});
  table.add({"latency before", show_seconds(before)});
  table.add({"latency after", show_seconds(after)});
  table.print();
}

}  // namespace dunnock::cli
