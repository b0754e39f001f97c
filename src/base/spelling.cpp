#include "dunnock/spelling.hpp"

#include <algorithm>
#include <numeric>

namespace dunnock {
namespace {

/// A longer word was pasted and not typed, and the distance costs the square of the length.
constexpr size_t kLongestWord = 256;

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool same(char a, char b) { return lower(a) == lower(b); }

/// How many insertions, deletions, changes and swaps of neighbours turn one into the other. Case does not count.
size_t distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::swap(older, old);
    std::swap(old, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]);
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& names) {
  if (word.size() > kLongestWord) return {};
  const std::string* nearest = nullptr;
  size_t to_beat = std::min<size_t>(word.size() / 3, 3) + 1;
  for (const std::string& name : names) {
    if (name.size() > word.size() + to_beat) continue;
    if (const size_t found = distance(word, name); found < to_beat) {
      nearest = &name;
      to_beat = found;
    }
  }
  return nearest != nullptr ? " (did you mean '" + *nearest + "'?)" : "";
}

std::string lowercase(std::string name) {
  std::ranges::transform(name, name.begin(), lower);
  return name;
}

}  // namespace dunnock
