#include "backends/opencl/setups.hpp"

namespace dunnock::testing {
namespace {

bool is_oclgrind() {
  static const auto* const kKeepsTheContext = opencl::make_backend({}, {}).release();
  return kKeepsTheContext->warning().value_or("").contains("Oclgrind");
}

void make_gpu(opencl::Traits& traits, size_t local_bytes) {
  traits.is_cpu = false;
  traits.most_items = std::min(traits.most_items, 256);
  traits.local_bytes = std::min(traits.local_bytes, local_bytes);
}

auto among_best(size_t count, int64_t seed) {
  return [count, random = std::mt19937_64(seed)](const std::vector<opencl::Tiling>& offered) mutable {
    return offered.at(random() % std::min(offered.size(), count));
  };
}

}  // namespace

opencl::Overrides as_found() { return {.separate_buffers = true}; }

opencl::Overrides like_mali(int64_t seed) {
  const auto adjust = [](opencl::Traits& traits) {
    make_gpu(traits, 32 << 10);
    traits.units = 4;
    traits.fast_local_memory = traits.ptx = traits.matrix_units = traits.chains = false;
  };
  return {.adjust = adjust, .pick = among_best(12, seed), .separate_buffers = true};
}

opencl::Overrides like_desktop(int64_t seed) {
  const bool checked = is_oclgrind();  // it cannot know that a chain's counters order its work groups
  const auto adjust = [checked](opencl::Traits& traits) {
    make_gpu(traits, 48 << 10);
    traits.units = traits.ptx ? traits.units : 3;
    traits.fast_local_memory = true;
    traits.chains = !checked;
    traits.import_alignment = 0;
  };
  return {.adjust = adjust,
          .baking = seed / 3 % 2 == 0 ? opencl::Baking::everything : opencl::Baking::fixed,
          .pick = among_best(SIZE_MAX, seed),
          .separate_buffers = checked};
}

std::unique_ptr<backend::Backend> make_opencl(const opencl::Overrides& overrides, Precision precision) {
  opencl::Overrides used = overrides;
  // Oclgrind lacks some of the intrinsics that arithmetic on constant sizes is compiled to.
  if (is_oclgrind()) used.baking = opencl::Baking::fixed;
  return opencl::make_backend({.precision = precision, .cache_dir = DUNNOCK_TEST_CACHE}, used);
}

}  // namespace dunnock::testing
