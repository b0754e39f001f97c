#include "runtime/plan.hpp"

#include <algorithm>

#include "backend/arena.hpp"
#include "dunnock/limits.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::runtime {

Plan::Plan(ir::Graph graph, Environment& environment, const backend::Edges& edges) : environment_(environment) {
  rewrite::Ledger ledger{environment.max_rewrites};
  graph = rewrite::optimize(std::move(graph), ledger);
  Failures failures;
  for (const auto& backend : environment.backends) failures.push_back(backend->absence());
  // The graph is kept for another try for as long as the user has named a backend to fall back on.
  while (environment.has_fallback(first_working(failures))) {
    size_t culprit = first_working(failures);
    try {
      compile(graph, environment, edges, failures, culprit);
      return;
    } catch (const CancelledError&) {
      throw;
    } catch (const RunError& error) {
      if (!environment.has_fallback(culprit)) throw;
      failures[culprit] = error.what();
      environment.warnings.add(passed_over(environment.backends[culprit]->name(), error.what()));
      segments_.clear();
    }
  }
  size_t culprit = 0;
  compile(std::move(graph), environment, edges, failures, culprit);
}

void Plan::compile(ir::Graph graph, Environment& environment, const backend::Edges& edges, const Failures& failures,
                   size_t& compiling) {
  graph = legalize(std::move(graph), *environment.backends[first_working(failures)]);
#ifndef NDEBUG
  graph.verify();
#endif
  for (Part& part : partition(graph, environment, failures)) segments_.push_back({std::move(part)});
  const auto compile_part = [&](Segment& segment, ir::Graph nodes, const backend::Edges& its_edges) {
    compiling = segment.part.backend;
    segment.program = environment.backends[compiling]->compile(std::move(nodes), its_edges, environment.weights);
  };
  if (segments_.size() == 1) {
    compile_part(segments_[0], std::move(graph), edges);
    arena_bytes_ = segments_[0].program->arena_bytes();
    return;
  }
  for (Segment& segment : segments_) {
    backend::Edges its_edges;
    for (const ir::ValueId value : segment.part.inputs) {
      const size_t input = std::ranges::find(graph.inputs(), value) - graph.inputs().begin();
      its_edges.inputs.push_back(edges.input(input, graph.type(value)));
    }
    if (&segment == &segments_.back()) its_edges.outputs = edges.outputs;
    compile_part(segment, graph.extract(segment.part.inputs, segment.part.outputs), its_edges);
  }
  place_tensors(graph);
}

void Plan::place_tensors(const ir::Graph& graph) {
  const size_t values = graph.value_count();
  std::vector<backend::Block> blocks(values + segments_.size());  // the values, then each program's own arena
  for (int i = 0; i < std::ssize(segments_); ++i) {
    const auto touch = [&](size_t block, size_t bytes) {
      blocks[block].bytes = bytes;
      blocks[block].touch(i);
    };
    touch(values + i, segments_[i].program->arena_bytes());
    for (const ir::ValueId value : segments_[i].part.inputs) blocks[value].touch(i);
    if (i + 1 == std::ssize(segments_)) break;
    for (const ir::ValueId value : segments_[i].part.outputs) touch(value, graph.type(value).bytes());
  }
  arena_bytes_ = backend::place_blocks(blocks);
  const auto place_of = [&](ir::ValueId value) {
    const size_t input = std::find(graph.inputs().begin(), graph.inputs().end(), value) - graph.inputs().begin();
    return input < graph.inputs().size() ? Place{true, input} : Place{false, blocks[value].offset};
  };
  for (size_t i = 0; i < segments_.size(); ++i) {
    Segment& segment = segments_[i];
    segment.arena_offset = blocks[values + i].offset;
    for (const ir::ValueId value : segment.part.inputs) segment.inputs.push_back(place_of(value));
    for (const ir::ValueId value : segment.part.outputs) segment.outputs.push_back(place_of(value));
  }
}

void Plan::run(void* const* inputs, void* const* outputs, std::byte* arena, PlanInfo* report) const {
  const auto run_segment = [&](const Segment& segment, void* const* in, void* const* out) {
    if (report == nullptr) return segment.program->run(in, out, {arena + segment.arena_offset, nullptr});
    const size_t first = report->steps.size();
    describe(segment, *report);
    std::vector<double> seconds(report->steps.size() - first + 1);
    segment.program->run(in, out, {arena + segment.arena_offset, seconds.data()});
    for (size_t i = first; i < report->steps.size(); ++i) report->steps[i].seconds = seconds[i - first];
  };
  if (segments_.size() == 1) return run_segment(segments_[0], inputs, outputs);
  std::vector<void*> pointers;
  for (const Segment& segment : segments_) {
    pointers.clear();
    for (const auto* places : {&segment.inputs, &segment.outputs}) {
      for (const Place& place : *places) pointers.push_back(place.is_input ? inputs[place.at] : arena + place.at);
    }
    run_segment(segment, pointers.data(),
                &segment == &segments_.back() ? outputs : pointers.data() + segment.inputs.size());
  }
}

void Plan::describe(PlanInfo& report) const {
  for (const Segment& segment : segments_) describe(segment, report);
}

void Plan::describe(const Segment& segment, PlanInfo& report) const {
  report.arena_bytes = std::max(report.arena_bytes, arena_bytes_ + segment.program->device_bytes());
  report.threads = std::max(report.threads, segment.program->threads());
  std::span<const OperatorInfo> operators;
  if (environment_.model) operators = environment_.model->info().operators;
  const auto& reasons = segment.part.reasons;
  const size_t first = report.steps.size();
  for (backend::Step& step : segment.program->steps()) {
    StepInfo& info = step.info;
    info.backend = environment_.backends[segment.part.backend]->name();
    for (const ir::SourceId source : step.sources) {
      if (source >= 0 && source < std::ssize(operators))
        info.sources.push_back(operators[source].type + " " + operators[source].name);
    }
    const auto reason = std::find_if(reasons.begin(), reasons.end(), [&](const auto& entry) {
      return std::ranges::contains(step.sources, entry.first);
    });
    if (!reasons.empty()) info.reason = (reason == reasons.end() ? reasons[0] : *reason).second;
    for (size_t& earlier : info.after) earlier += first;
    if (step.reads_input && first > 0) info.after.push_back(first - 1);
    if (info.band_group >= 0) info.band_group += static_cast<int64_t>(first);
    if (info.chain >= 0) info.chain += static_cast<int64_t>(first);
    report.steps.push_back(std::move(info));
  }
}

}  // namespace dunnock::runtime
