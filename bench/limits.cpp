// limits BYTES: prints what one core of this machine can do each second: float32 multiply-accumulates, exact int8
// multiply-accumulates, and bytes read from a buffer of that size. It is compiled for the machine that it runs on.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#define IN_REGISTER "+v"
#else
#include <arm_neon.h>
#define IN_REGISTER "+w"
#endif

namespace {

#if defined(__AVX512BW__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

using Floats = float __attribute__((vector_size(kBytes)));
using Ints = int32_t __attribute__((vector_size(kBytes)));

// The best exact integer product that the machine's vectors have, and how many products one makes.
#if defined(__AVX512VNNI__) && defined(__AVX512BW__)
constexpr int kProducts = 64;
Ints dot(Ints sum, Ints a, Ints b) { return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(a), __m512i(b))); }
#elif defined(__AVX512BW__)
constexpr int kProducts = 32;
Ints dot(Ints sum, Ints a, Ints b) { return sum + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
#elif defined(__AVXVNNI__)
constexpr int kProducts = 32;
Ints dot(Ints sum, Ints a, Ints b) { return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b))); }
#elif defined(__AVX2__)
constexpr int kProducts = 16;
Ints dot(Ints sum, Ints a, Ints b) { return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
#elif defined(__x86_64__)
constexpr int kProducts = 8;
Ints dot(Ints sum, Ints a, Ints b) { return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b))); }
#elif defined(__ARM_FEATURE_MATMUL_INT8)
constexpr int kProducts = 32;
Ints dot(Ints sum, Ints a, Ints b) { return Ints(vmmlaq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b))); }
#elif defined(__ARM_FEATURE_DOTPROD)
constexpr int kProducts = 16;
Ints dot(Ints sum, Ints a, Ints b) { return Ints(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b))); }
#else
constexpr int kProducts = 8;
Ints dot(Ints sum, Ints a, Ints b) {
  return Ints(vpadalq_s16(int32x4_t(sum), vmull_s8(vget_low_s8(int8x16_t(a)), vget_low_s8(int8x16_t(b)))));
}
#endif

/// The best of several tries at `work`, which does `amount` of something, per second.
template <class Work>
double rate_of(double amount, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::array<double, 15> rates{};
  for (double& rate : rates) {
    const Clock::time_point start = Clock::now();
    work();
    rate = amount / std::chrono::duration<double>(Clock::now() - start).count();
  }
  return std::ranges::max(rates);
}

/// A core draws less power on zeros, or on numbers that never change, and keeps a clock that no model would see.
template <class Vector>
Vector noise() {
  static std::minstd_rand random;
  Vector v{};
  for (int i = 0; i < kBytes / 4; ++i) {
    const auto bits = static_cast<int32_t>(random() * 2);
    v[i] = std::is_same_v<Vector, Floats> ? static_cast<float>(bits) * 0x1p-31F : bits;
  }
  return v;
}

template <class Vector, class Step>
double arithmetic_rate(int products, const Step& step) {
  constexpr int kChains = 10;  // enough independent sums to hide their latency, and few enough for 16 registers
  constexpr int kSteps = 1'000'000;
  return rate_of(double{kSteps} * kChains * products, [&] {
    Vector sums[kChains] = {};
    Vector a[3] = {noise<Vector>(), noise<Vector>(), {}};  // some zeros, as after a ReLU
    Vector b[2] = {noise<Vector>(), noise<Vector>()};
    for (int i = 0; i < kSteps; ++i) {
#pragma GCC unroll 10
      for (int chain = 0; chain < kChains; ++chain) {
        asm volatile("" : IN_REGISTER(a[chain % 3]));  // so that no product is computed once and reused
        Vector next = step(sums[chain], a[chain % 3], b[chain / 2 % 2]);
        asm volatile("" : IN_REGISTER(next));
        sums[chain] = next;
      }
    }
  });
}

/// Of AMX's tiles, or 0.
double tile_rate() {
#ifdef __AMX_INT8__
  constexpr int kRequestPermission = 0x1023, kTileData = 18, kSteps = 100'000;
  if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) != 0) return 0;
  alignas(64) uint8_t configuration[64] = {1};
  for (int tile = 0; tile < 8; ++tile) {
    configuration[16 + 2 * tile] = 64;
    configuration[48 + tile] = 16;
  }
  std::array<Ints, 32> data{};
  std::ranges::generate(data, noise<Ints>);
  asm volatile("ldtilecfg %0" : : "m"(configuration) : "memory");
  _tile_loadd(4, data.data(), 64);
  _tile_loadd(5, &data[16], 64);
  return rate_of(4.0 * kSteps * 16 * 16 * 64, [] {
    for (int i = 0; i < kSteps; ++i) {
      _tile_dpbusd(0, 4, 5);
      _tile_dpbusd(1, 5, 4);
      _tile_dpbusd(2, 4, 5);
      _tile_dpbusd(3, 5, 4);
    }
  });
#else
  return 0;
#endif
}

double read_rate(size_t bytes) {
  constexpr size_t kLeastTraffic = size_t{64} << 20U;
  const std::vector<Ints> buffer(bytes / kBytes + 1, Ints{1});
  const size_t size = buffer.size() * kBytes, passes = kLeastTraffic / size + 1;
  return rate_of(static_cast<double>(passes * size), [&] {
    for (size_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 8
      for (Ints part : buffer) asm volatile("" : IN_REGISTER(part));
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::printf(
      "%g %g %g\n", arithmetic_rate<Floats>(kBytes / 4, [](Floats sum, Floats a, Floats b) { return sum + a * b; }),
      std::max(tile_rate(), arithmetic_rate<Ints>(kProducts, [](Ints sum, Ints a, Ints b) { return dot(sum, a, b); })),
      read_rate(std::strtoull(argv[1], nullptr, 10)));
}
