// Table look-ups with AVX-512's permutes of bytes, which most processors with VNNI have too.
#include "kernels/vector/memory.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

void look_up(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  __m512i parts[4];
  for (int64_t i = 0; i < 4; ++i) parts[i] = _mm512_loadu_si512(table + i * kVectorBytes);
  const auto entries = [&](I v) DUNNOCK_LAMBDA {
    return I{_mm512_mask_blend_epi8(_mm512_movepi8_mask(v.raw), _mm512_permutex2var_epi8(parts[0], v.raw, parts[1]),
                                    _mm512_permutex2var_epi8(parts[2], v.raw, parts[3]))};
  };
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) store<int32_t>(entries(load<int32_t>(in + i)), out + i);
  if (i < count) store_few(entries(load_few(in + i, count - i)), out + i, count - i);
}

}  // namespace

void add_others(Kernels& table) { table.look_up = look_up; }

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
