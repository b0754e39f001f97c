#include "backends/opencl/tuner.hpp"

#include <cstring>
#include <deque>
#include <unordered_set>

#include "base/watch.hpp"

namespace dunnock::opencl {
namespace {

/// How many of the model's best are timed.
constexpr size_t kCandidates = 24;
/// A step is timed as this many in a row, each waiting for the last as in a model. The best of a few rounds counts.
constexpr int kRepeats = 8;
constexpr int kRounds = 3;
/// What a step that leaves a chain costs the steps around it, which timing it alone does not show.
constexpr double kBrokenChainSeconds = 3e-6;

Digest key_of(const Kernel& kernel, const Traits& traits) {
  return Digest::lasting(kernel.digest(), traits.ptx, traits.matrix_units, traits.chains);
}

double time_once(const Device& device, cl_command_queue queue, Sequence& sequence, std::span<const cl_mem> buffers) {
  std::vector<Owned<cl_event>> ends;
  for (size_t i = 0; i < sequence.launches(); ++i) {
    cl_event event = nullptr;
    sequence.launch(i, queue, buffers, i == 0 || i + 1 == sequence.launches() ? &event : nullptr);
    if (event != nullptr) ends.emplace_back(event, device.driver->ReleaseEvent);
  }
  device.finish(queue);
  return interval_of(device, ends.back().get()).end - interval_of(device, ends.front().get()).start;
}

/// Each tiling's least time. The kernel runs on zeros.
std::vector<double> time_tilings(Workshop& workshop, const Steps& steps, const Kernel& kernel, Baking baking,
                                 const std::vector<Tiling>& tilings) {
  const Device& device = *workshop.device;
  cl_command_queue queue = workshop.profiling_queue();
  std::vector<Owned<cl_mem>> owned;
  std::vector<cl_mem> buffers;
  std::map<int32_t, size_t> indices;
  for (const Pointer& pointer : kernel.pointers()) {
    const int32_t storage = pointer.place.storage;
    if (!indices.try_emplace(storage, buffers.size()).second) continue;
    const std::vector<char> zeros(steps.storages[storage].bytes);
    buffers.push_back(owned.emplace_back(device.allocate(zeros.size())).get());
    device.write(queue, buffers.back(), 0, zeros.data(), zeros.size(), true);
  }
  const auto locate = [&](const Place& place) {
    return Address{indices.at(place.storage), static_cast<size_t>(place.offset)};
  };
  std::deque<Sequence> sequences;
  std::vector<Sequence*> all;
  for (const Tiling& tiling : tilings) {
    std::vector<Sequence::Item> items;
    while (items.size() < kRepeats) items.push_back({&kernel, tiling, static_cast<int>(items.size())});
    all.push_back(&sequences.emplace_back(workshop.traits, baking, items, locate));
  }
  // These programs are of no further use.
  const Cache none;
  Compiler compiler(device, workshop.traits, none, workshop.overrides.prelude);
  Sequence::build(device, compiler, queue, all);

  std::vector<double> seconds(tilings.size(), std::numeric_limits<double>::infinity());
  for (size_t turn = 0; turn < kRounds * tilings.size(); ++turn) {
    const size_t i = turn % tilings.size();
    const double handicap = workshop.traits.chains && tilings[i].choice.chained == 0 ? kBrokenChainSeconds : 0;
    seconds[i] = std::min(seconds[i], time_once(device, queue, sequences[i], buffers) / kRepeats + handicap);
  }
  return seconds;
}

}  // namespace

std::optional<Tiling> find_tiling(const Kernel& kernel, const Traits& traits, const Choice& choice) {
  Offers offers(traits, 1, choice);
  kernel.offer(offers);
  return offers.list().empty() ? std::nullopt : std::optional(offers.list()[0]);
}

Tiling choose_tiling(const Kernel& kernel, const Workshop& workshop) {
  if (workshop.overrides.pick) {
    Offers offers(workshop.traits, SIZE_MAX);
    kernel.offer(offers);
    return workshop.overrides.pick(offers.list());
  }
  const std::optional<std::string> tuned = workshop.cache.get(key_of(kernel, workshop.traits), "tuning");
  if (Choice choice; tuned && tuned->size() == sizeof choice) {
    std::memcpy(static_cast<void*>(&choice), tuned->data(), sizeof choice);
    if (const std::optional<Tiling> tiling = find_tiling(kernel, workshop.traits, choice)) return *tiling;
  }
  return best_tiling(kernel, workshop.traits);
}

void tune(Workshop& workshop, const Steps& steps, Baking baking, const Progress& progress) {
  std::unordered_set<Digest, Digest::Hash> seen;
  std::vector<std::pair<const Kernel*, std::vector<Tiling>>> work;
  for (const Step& step : steps.list) {
    if (!seen.insert(step.kernel.digest()).second) continue;
    Offers offers(workshop.traits, kCandidates);
    step.kernel.offer(offers);
    if (offers.list().size() > 1) work.emplace_back(&step.kernel, offers.list());
  }
  size_t done = 0;
  for (const auto& [kernel, tilings] : work) {
    poll();
    progress(done++, work.size());
    const std::vector<double> seconds = time_tilings(workshop, steps, *kernel, baking, tilings);
    const Choice& best = tilings[std::ranges::min_element(seconds) - seconds.begin()].choice;
    const bool kept = workshop.cache.put(key_of(*kernel, workshop.traits), "tuning",
                                         {reinterpret_cast<const char*>(&best), sizeof best});
    require<InputError>(kept, "the results of tuning cannot be written to '{}'", workshop.cache.folder().string());
  }
  progress(done, work.size());
}

}  // namespace dunnock::opencl
