#pragma once

#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace dunnock {

/// A list that only grows, and whose items never move. `std::deque` would give each large item an allocation of its
/// own, and walking a long list of those is a cache miss at every step.
template <class T>
class StableVector {
 public:
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const StableVector& list, size_t at) : list_(&list), at_(at) {}
    const T& operator*() const { return (*list_)[at_]; }
    Iterator& operator++() { return ++at_, *this; }
    Iterator operator++(int) { return {*list_, at_++}; }
    friend bool operator==(const Iterator&, const Iterator&) = default;

   private:
    const StableVector* list_ = nullptr;
    size_t at_ = 0;
  };

  StableVector() = default;
  StableVector(const StableVector& other) {
    for (const T& item : other) push_back(item);
  }
  StableVector(StableVector&&) noexcept = default;
  StableVector& operator=(StableVector other) noexcept { return chunks_.swap(other.chunks_), *this; }

  size_t size() const { return chunks_.empty() ? 0 : (chunks_.size() - 1) * kChunk + chunks_.back().size(); }
  bool empty() const { return size() == 0; }
  T& operator[](size_t i) { return chunks_[i / kChunk][i % kChunk]; }
  const T& operator[](size_t i) const { return chunks_[i / kChunk][i % kChunk]; }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

  T& push_back(T item) {
    if (chunks_.empty() || chunks_.back().size() == kChunk) {
      std::vector<T> chunk;
      chunk.reserve(kChunk);
      chunks_.push_back(std::move(chunk));
    }
    return chunks_.back().emplace_back(std::move(item));
  }

 private:
  static constexpr size_t kChunk = 32;
  std::vector<std::vector<T>> chunks_;
};

}  // namespace dunnock
