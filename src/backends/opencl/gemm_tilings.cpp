#include "backends/opencl/gemm_tilings.hpp"

#include <cmath>

namespace dunnock::opencl {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kWarp = 32;
/// A row of a stage is one cache line.
constexpr int kStageChunks = 8;
constexpr int64_t kFewRows = 512;

/// The knobs, with what follows from them.
struct Tile {
  const GemmProblem& problem;
  int items, tm, tn, row_units, column_units, slices;
  int ahead = 1, stage = 0;

  bool mma() const { return problem.packing.mma; }
  int side() const { return mma() ? 8 : 1; }
  int unit_chunks() const { return mma() ? 4 : 1; }
  int rows() const { return row_units * side() * tm; }
  int columns() const { return column_units * side() * tn * 4; }
  int sums() const { return tm * tn * (mma() ? 2 : 1); }
  int sum_bytes() const { return problem.packing.arithmetic == Arithmetic::wide ? 32 : 16; }
  int64_t unit_steps() const { return problem.packing.words() / (4 * unit_chunks()); }
  int64_t steps() const { return ceil_div(unit_steps(), slices); }
  int own_rows() const { return stage == 0 ? tm : ceil_div(rows() * stage * slices * unit_chunks(), items); }

  size_t stage_bytes() const { return size_t{2} * stage * slices * rows() * unit_chunks() * kChunkBytes; }
  size_t share_bytes(int round) const {
    const int run = column_units * (mma() ? kWarp : 1);
    return slices == 1 ? 0 : size_t{1} * (round * items + (run < 8 ? run * slices : 0)) * sum_bytes();
  }
  /// The most sums that can be finished at once, or 0.
  int round(size_t most_scratch) const {
    constexpr int kMostOutputs = 8;
    int round = std::min(sums(), kMostOutputs * slices);
    while (round > 0 && (sums() % round != 0 || share_bytes(round) > most_scratch)) --round;
    return round;
  }
  int registers() const {
    constexpr int kOthers = 24;
    return sums() * sum_bytes() / 4 + ahead * 16 * tn + (stage == 0 ? ahead * 4 * tm : 16) +
           own_rows() * (problem.windowed ? 3 : 2) + kOthers;
  }

  /// Too large for the problem, in a way that a smaller tile is not.
  bool is_wasteful() const {
    const int64_t needed = problem.packing.columns;
    return (tm > 1 && rows() >= 2 * round_up(problem.rows, side())) ||
           (tn * column_units > 1 && columns() >= 2 * needed) || (slices > 1 && slices >= 2 * unit_steps());
  }
};

/// In instructions of a work item, for one chunk by one quad.
double multiply_cost(const Packing& packing) {
  if (packing.mma) return packing.arithmetic == Arithmetic::floats ? 56 : 26;
  switch (packing.arithmetic) {
    case Arithmetic::floats: return 16;
    case Arithmetic::halves: return 36;
    case Arithmetic::bytes: return 32;
    default: return 64;
  }
}

Cost cost_of(const Tile& tile, int round, const Offers& offers) {
  const Machine& machine = offers.machine;
  const GemmProblem& problem = tile.problem;
  const double items = tile.items;
  const auto steps = static_cast<double>(tile.steps());
  const auto pieces = static_cast<double>(problem.pieces);
  const double data_loads = tile.stage == 0 ? tile.tm : static_cast<double>(tile.own_rows()) / tile.stage;
  const double addressing = problem.windowed ? pieces * (7 * data_loads + 12) : pieces * 2 * data_loads;
  const double multiplies = tile.tm * tile.tn * multiply_cost(problem.packing);
  const double others = addressing + (tile.stage == 0 ? 0 : tile.tm) + 4 * tile.tn + 4;
  const double instructions = multiplies + others * (tile.stage == 0 && !tile.mma() ? 1.5 : 1);

  // Work items that read one word of local memory share the read.
  const double staged_loads = tile.stage == 0 ? 0 : tile.tm * (tile.mma() ? 1 : 0.5);
  const double near = items * kChunkBytes * (data_loads * pieces + staged_loads + 4 * tile.tn) / machine.near_bytes;
  // Narrow reads fetch more than they use.
  const int chunks = tile.slices * tile.unit_chunks();
  const double far = (tile.rows() * (tile.stage == 0 && chunks == 1 ? 2 : 1) + std::max(tile.columns(), 8)) * chunks *
                     kChunkBytes / machine.far_bytes;
  const double step = std::max({items * instructions / machine.lanes, near, far});

  constexpr double kFinish = 50;  // instructions for a vector of the result
  const int rounds = tile.sums() / round;
  const double outputs = rounds * ceil_div(round, tile.slices);
  const double sharing = tile.slices == 1 ? 0 : 2 * items * tile.sums() * tile.sum_bytes() / machine.near_bytes;
  const double stores = tile.rows() * tile.columns() * 4 / machine.far_bytes;
  const double busy = steps * step + std::max(items * outputs * kFinish / machine.lanes, stores) +
                      sharing * (offers.traits.fast_local_memory ? 1 : 4);

  const double turns = std::ceil(steps / tile.ahead) - 1;
  double waiting = machine.latency + turns * std::max(machine.latency - (tile.ahead - 1) * step, 0.0);
  if (tile.stage != 0) {
    const double barrier = tile.mma() ? 300 : 100;  // until the arithmetic is under way again
    const double hidden = problem.copies_in_background ? tile.stage * step : 0;
    waiting += std::ceil(steps / tile.stage) * (std::max(machine.latency - hidden, 0.0) / 2 + barrier);
  }
  waiting += (rounds - 1) * machine.latency / 2 + (tile.slices == 1 ? 0 : rounds * (80 + 6 * tile.slices));
  // Code that runs once comes from the shared cache, too.
  waiting +=
      2 * (std::min<double>(steps, tile.ahead) * (multiplies / (tile.mma() ? 6 : 1) + 2 * others) + outputs * kFinish);
  return {busy, waiting, tile.registers()};
}

/// Streaming hides the wait for weights, if a step is long enough for them to arrive. The factors are fitted to an
/// H200.
Cost streamed(const Tile& tile, Cost cost, const Machine& machine) {
  constexpr int kLongStep = 32;  // sums
  constexpr int64_t kLongLoop = 16;
  const bool pays = tile.problem.copies_in_background && tile.sums() >= kLongStep && tile.steps() >= kLongLoop;
  double factor = pays && tile.slices == 1 ? 0.95 : 1.1;
  // Small groups fill each other's pauses at the barrier, and wide tiles have the least data to stage.
  if (factor < 1 && tile.items < machine.items) factor = tile.mma() && tile.columns() > tile.rows() ? 0.65 : 0.8;
  return {cost.busy * factor, cost.waiting * factor, cost.registers};
}

void offer_pipelines(Tile tile, Offers& offers) {
  constexpr int kMostEarlySums = 16;
  const GemmProblem& problem = tile.problem;
  const int round = tile.round(offers.most_scratch());
  if (round == 0) return;
  const int64_t tiles =
      problem.batches * ceil_div(problem.rows, tile.rows()) * ceil_div(problem.packing.columns, tile.columns());
  const int chunks = tile.slices * tile.unit_chunks();
  // Staging only pays if several units read each row, and neighbouring work items must not read different rows.
  const bool may_stage =
      offers.traits.fast_local_memory && tile.column_units > 1 && (tile.mma() || tile.column_units * tile.slices >= 8);
  for (tile.ahead = 1; tile.ahead <= (offers.traits.is_cpu ? 1 : 4); tile.ahead *= 2) {
    if (tile.ahead > 1 && offers.prunes() && tile.ahead >= 2 * tile.steps()) break;
    for (const int stage : {0, std::max(tile.ahead, kStageChunks / chunks)}) {
      tile.stage = stage;
      if (stage != 0 && (!may_stage || stage * chunks > tile.items)) continue;
      if (tile.registers() > offers.most_registers(tile.items) && tile.sums() * tile.ahead > (tile.mma() ? 2 : 1))
        continue;
      Choice choice{{tile.tm, tile.tn, tile.row_units, tile.column_units, tile.slices, tile.ahead, stage, round,
                     tile.sums() <= kMostEarlySums, 0},
                    tile.items};
      const size_t scratch = std::max(tile.stage_bytes(), tile.share_bytes(round));
      const Cost cost = cost_of(tile, round, offers);
      offers.add(choice, tiles, scratch, cost);
      if (tile.ahead != 2 || stage == 0 || (tile.mma() && stage != 2)) continue;
      choice.knobs.back() = 1;
      offers.add(choice, tiles, scratch, streamed(tile, cost, offers.machine));
    }
  }
}

void offer_tiles(const GemmProblem& problem, int items, int tm, int tn, Offers& offers) {
  const int units = problem.packing.mma ? items / kWarp : items;
  for (int column_units = 1; column_units <= std::min(units, kWarp); column_units *= 2) {
    for (int slices = 1; column_units * slices <= units; slices *= 2) {
      const Tile tile{problem, items, tm, tn, units / column_units / slices, column_units, slices};
      if (!offers.prunes() || !tile.is_wasteful()) offer_pipelines(tile, offers);
    }
  }
}

}  // namespace

void offer_gemm_tilings(Kernel& kernel, const GemmProblem& problem) {
  kernel.knobs = {"TM",    "TN",    "ROW_UNITS", "COLUMN_UNITS",  "SLICES",
                  "AHEAD", "STAGE", "ROUND",     "FETCHES_EARLY", "STREAMS"};
  kernel.offer = [problem](Offers& offers) {
    // On a CPU, each kind of tile is a build that takes longer than the difference would ever save.
    if (offers.traits.is_cpu) {
      const int items = offers.machine.items;
      return offer_pipelines({problem, items, problem.rows >= items ? 2 : 1, 1, items / 4, 4, 1}, offers);
    }
    for (const int items : offers.group_sizes()) {
      for (const int tm : {1, 2, 4, 7, 8, 16}) {
        // The sides of many networks' maps are multiples of 7. It also cuts a few rows into the right number of tiles.
        if (tm == 7 && offers.prunes() && problem.rows % 7 != 0 && problem.rows > kFewRows) continue;
        for (const int tn : {1, 2}) offer_tiles(problem, items, tm, tn, offers);
      }
    }
  };
}

}  // namespace dunnock::opencl
