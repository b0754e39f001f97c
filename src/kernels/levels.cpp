// Finds out which levels the processor can run.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "kernels/table.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__) || defined(__arm__)
#include <sys/auxv.h>
#endif

namespace dunnock::kernels {

// A full level fills a whole table. An extension replaces the integer products of the level that it extends.
#define DUNNOCK_DECLARE_LEVEL(level) \
  namespace level {                  \
  void add_products(Kernels&);       \
  void add_others(Kernels&);         \
  }
DUNNOCK_DECLARE_LEVEL(portable)
DUNNOCK_DECLARE_LEVEL(avx2)
DUNNOCK_DECLARE_LEVEL(avxvnni)
DUNNOCK_DECLARE_LEVEL(avx512)
DUNNOCK_DECLARE_LEVEL(avx512vnni)
DUNNOCK_DECLARE_LEVEL(avx512vbmi)
DUNNOCK_DECLARE_LEVEL(amx)
DUNNOCK_DECLARE_LEVEL(neon)
DUNNOCK_DECLARE_LEVEL(neondot)
DUNNOCK_DECLARE_LEVEL(i8mm)
#undef DUNNOCK_DECLARE_LEVEL

namespace {

struct Level {
  const char* name;
  bool (*supported)();
  std::vector<void (*)(Kernels&)> parts;
};

#if defined(__x86_64__)

/// In a virtual machine, each CPUID takes tens of microseconds.
template <unsigned kLeaf, unsigned kSubleaf>
bool cpuid_bit(size_t word, unsigned bit) {
  static const std::array<unsigned, 4> words = [] {
    std::array<unsigned, 4> found{};
    __cpuid_count(kLeaf, kSubleaf, found[0], found[1], found[2], found[3]);
    return found;
  }();
  return (words[word] >> bit & 1U) != 0;
}

// The compiler's checks also ask whether the operating system saves the wide registers. With AVX2, leaf 7 is there.
bool has_avx2() {
  const bool f16c = cpuid_bit<1, 0>(2, 29);
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2") && f16c;
}
bool has_avxvnni() { return has_avx2() && cpuid_bit<7, 1>(0, 4); }
bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}
bool has_avx512vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

/// Permutes of bytes are too little to make a level of.
void add_any_vbmi(Kernels& table) {
  if (__builtin_cpu_supports("avx512vbmi")) avx512vbmi::add_others(table);
}

// Linux lets a process use the tiles only once it has asked to.
bool has_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return has_avx512vnni() && cpuid_bit<7, 0>(3, 24) && cpuid_bit<7, 0>(3, 25) &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

#elif defined(__aarch64__)

bool has_all(unsigned long entry, unsigned long bits) { return (getauxval(entry) & bits) == bits; }
bool has_dot_product() { return has_all(AT_HWCAP, HWCAP_ASIMDDP | HWCAP_ASIMDHP | HWCAP_FPHP | HWCAP_ASIMDRDM); }
bool has_i8mm() { return has_dot_product() && has_all(AT_HWCAP2, HWCAP2_I8MM); }

#elif defined(__arm__)

bool has_neon() { return (~getauxval(AT_HWCAP) & (HWCAP_ARM_NEON | HWCAP_ARM_VFPv4)) == 0; }

#endif

bool always() { return true; }

std::vector<Level> built_levels() {
  return {
      {"portable", always, {portable::add_others, portable::add_products}},
#if defined(__x86_64__)
      {"avx2", has_avx2, {avx2::add_others, avx2::add_products}},
#ifndef DUNNOCK_UP_TO_AVX2
      {"avxvnni", has_avxvnni, {avx2::add_others, avx2::add_products, avxvnni::add_products}},
      {"avx512", has_avx512, {avx512::add_others, avx512::add_products}},
      {"avx512vnni",
       has_avx512vnni,
       {avx512::add_others, avx512::add_products, avx512vnni::add_products, add_any_vbmi}},
      {"amx",
       has_amx,
       {avx512::add_others, avx512::add_products, avx512vnni::add_products, amx::add_products, add_any_vbmi}},
#endif
#elif defined(__aarch64__)
      {"neon", always, {neon::add_others, neon::add_products}},
      {"neondot", has_dot_product, {neon::add_others, neon::add_products, neondot::add_others, neondot::add_products}},
      {"i8mm",
       has_i8mm,
       {neon::add_others, neon::add_products, neondot::add_others, neondot::add_products, i8mm::add_products}},
#elif defined(__arm__)
      {"neon", has_neon, {neon::add_others, neon::add_products}},
#endif
  };
}

/// A level's code is only touched when its table is first asked for, so the others' is never paged in.
const Kernels& table_of(const std::vector<Level>& built, size_t index) {
  struct Slot {
    std::once_flag filled;
    Kernels table;
  };
  static auto* const slots = new Slot[built.size()];  // sessions may outlive `main`
  Kernels& table = slots[index].table;
  std::call_once(slots[index].filled, [&] {
    table.name = built[index].name;
    table.caches = core_caches();
    for (const auto add : built[index].parts) add(table);
  });
  return table;
}

}  // namespace

std::span<const Kernels> available_levels() {
  static const std::vector<Kernels> tables = [] {
    const std::vector<Level> built = built_levels();
    std::vector<Kernels> found;
    for (size_t i = 0; i < built.size(); ++i) {
      if (built[i].supported()) found.push_back(table_of(built, i));
    }
    return found;
  }();
  return tables;
}

const Kernels& best_level() {
  const std::vector<Level> built = built_levels();
  size_t index = built.size() - 1;
  const char* cap = std::getenv("DUNNOCK_ISA");  // NOLINT(concurrency-mt-unsafe): the library never sets any
  if (cap != nullptr && *cap != '\0') {
    index = std::ranges::find(built, std::string_view(cap), &Level::name) - built.begin();
    require<InputError>(index < built.size(), "DUNNOCK_ISA is '{}', and must be one of {}", cap,
                        join(built, ", ", [](const Level& level) { return level.name; }));
  }
  while (!built[index].supported()) --index;
  return table_of(built, index);
}

}  // namespace dunnock::kernels
