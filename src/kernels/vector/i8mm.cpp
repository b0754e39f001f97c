// The GEMM of bytes on AArch64's matrix product, which takes eight bytes of each of two pixels and two channels. A
// panel that is folded in two has its weights in just that order.
#include "kernels/vector/gemm.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Pairing the pixels takes the multipliers' own units. A wide panel makes that a small part of their work.
constexpr int kPairedVectors = 6;
constexpr int kPieces = (kPairedVectors + kPanelVectors - 1) / kPanelVectors;

/// The first or the second eight bytes of each.
template <int kHalf>
DUNNOCK_INLINE I join_halves(I a, I b) {
  I joined;
  asm volatile("zip%c3 %0.2d, %1.2d, %2.2d" : "=w"(joined.raw) : "w"(a.raw), "w"(b.raw), "i"(kHalf + 1));
  return joined;
}

DUNNOCK_INLINE I add_pairs(I sums, I pixels, I channels) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(pixels.raw), "w"(channels.raw));
  return sums;
}

/// The tile's vectors of channels are left in pieces of a plain panel's width.
template <int kVectors, int kRows>
[[gnu::noinline]] void paired_tile(const GemmCall& call, const std::byte* const (&pixels)[kRows],
                                   I (&tile)[kPieces][kRows][kPanelVectors]) {
  constexpr int kPairs = kRows / 2;
  constexpr int kSteps = 2 * kVectors;
  const std::byte* data[kRows];
  for_tile<1, kRows>([&](int, int r) DUNNOCK_LAMBDA { data[r] = pixels[r]; });
  I sums[kPairs][kSteps];
  for_tile<kPairs, kSteps>([&](int pair, int i) DUNNOCK_LAMBDA {
    sums[pair][i] = Dot<Arithmetic::bytes>::broadcast<2>(call.panel + i * kVectorBytes / 2);
  });
  const std::byte* weights = call.panel + kHeadArrays * kVectors * kVectorBytes;
  const auto add = [&](const I(&x)[kPairs]) DUNNOCK_LAMBDA {
    I w = load_in_turn<I, 0>(weights);
    for_constants<kSteps>([&]<int kStep>() DUNNOCK_LAMBDA {
      const I current = w;
      if (kStep + 1 < kSteps) w = load_in_turn<I, (kStep + 1) * kVectorBytes>(weights);
      for_constants<kPairs>(
          [&]<int kPair>() DUNNOCK_LAMBDA { sums[kPair][kStep] = add_pairs(sums[kPair][kStep], x[kPair], current); });
    });
    weights += kSteps * kVectorBytes;
  };
  for (const int64_t* segment = call.segments; segment != call.segments + call.segment_count; ++segment) {
    int64_t k = *segment;
    const int64_t stop = k + call.segment_bytes;
    I first[kPairs];
    for (; k + kVectorBytes <= stop; k += kVectorBytes) {
      I second[kPairs];
      for_tile<1, kPairs>([&](int, int pair) DUNNOCK_LAMBDA {
        const I upper = load_in_turn<I>(data[2 * pair], k);
        const I lower = load_in_turn<I>(data[2 * pair + 1], k);
        first[pair] = join_halves<0>(upper, lower);
        second[pair] = join_halves<1>(upper, lower);
      });
      add(first);
      add(second);
    }
    if (k == stop) continue;
    const auto eight = [&](int r) DUNNOCK_LAMBDA { return vld1_s8(reinterpret_cast<const int8_t*>(data[r] + k)); };
    for_tile<1, kPairs>([&](int, int pair) DUNNOCK_LAMBDA {
      first[pair] = I(vreinterpretq_s32_s8(vcombine_s8(eight(2 * pair), eight(2 * pair + 1))));
    });
    add(first);
  }
  settle(sums);
  for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA {
    const I left = sums[r / 2][2 * v];
    const I right = sums[r / 2][2 * v + 1];
    tile[v / kPanelVectors][r][v % kPanelVectors] =
        r % 2 == 0 ? join_halves<0>(left, right) : join_halves<1>(left, right);
  });
}

void gemm_in_pairs(const GemmCall& call) {
  constexpr int64_t kPieceChannels = kPanelVectors * kLanes;
  const int64_t array_bytes = (call.channels + kLanes - 1) / kLanes * kVectorBytes;
  for_each_tile<4, 2>(
      call, [&]<int kRows>(const std::byte*(&data)[kRows], int64_t pixel, int64_t count) DUNNOCK_LAMBDA {
        I tile[kPieces][kRows][kPanelVectors];
        with_width<kPairedVectors, kLanes>(
            call.channels, [&]<int kVectors>() DUNNOCK_LAMBDA { paired_tile<kVectors>(call, data, tile); });
        for (int64_t first = 0; first < call.channels; first += kPieceChannels) {
          store_product(call, tile[first / kPieceChannels][0], count,
                        target_of(*call.stage, call, call.panel + first * kLaneBytes, array_bytes, pixel,
                                  call.first_channel + first, least(call.channels - first, kPieceChannels)));
        }
      });
}

}  // namespace

void add_products(Kernels& table) {
  table.products[static_cast<int>(Arithmetic::bytes)].gemm = gemm_in_pairs;
  table.paired_vectors = kPairedVectors;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
