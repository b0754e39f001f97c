// Puts one level's kernels in the table, other than those that multiply.
#include "kernels/vector/others.hpp"

#include "kernels/vector/fft.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

void widen(const std::byte* bytes, int64_t count, int16_t* words) {
  const hn::ScalableTag<int16_t> wide;
  const hn::Rebind<Byte, decltype(wide)> narrow;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(wide));
  const auto* from = reinterpret_cast<const Byte*>(bytes);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, from + i)), wide, words + i);
  for (; i < count; ++i) words[i] = from[i];  // NOLINT(bugprone-signed-char-misuse): these are numbers
}

void look_up(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  int64_t done = 0;
#ifdef DUNNOCK_OWN_LOOK_UP
  if (count >= kVectorBytes) done = look_up_vectors(table, in, count, out);
#endif
  for (; done < count; ++done) out[done] = table[in[done]];
}

}  // namespace

void add_others(Kernels& table) {
  static const Routines routines = [] {
    Routines all{.fft = fft};
    for (const auto add : {add_copies, add_functions, add_map, add_orders, add_reductions, add_windows}) add(all);
    return all;
  }();
  table.widen = widen;
  table.look_up = look_up;
  table.routines = &routines;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
