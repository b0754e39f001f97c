#pragma once

#include <span>

#include "dunnock/tensor.hpp"

namespace dunnock {

/// Bytes that will all be written and then kept, such as packed weights or an arena. Asking the system for their pages
/// at once, and for huge ones where they fit, is several times as quick as a fault for each.
Tensor allocate_filled(size_t bytes);

/// The two halves of that, so that threads can share the second.
Tensor allocate_large(size_t bytes);
void fill_pages(std::span<std::byte> memory);

}  // namespace dunnock
