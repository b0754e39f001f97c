// Weights that a file stores more tightly than as one element after another. Each becomes a lazy constant.
#pragma once

#include <utility>

#include "import/tflite/file.hpp"

namespace dunnock::import::tflite {

/// Where the elements of a sparse tensor go. It is a tree with a level for each axis and each axis of a block.
class SparseLayout {
 public:
  /// Throws unless every stored element has a place within `shape`.
  SparseLayout(const fb::Sparsity& table, const Shape& shape);

  const Shape& shape() const { return shape_; }
  int64_t stored_elements() const { return stored_; }
  /// The size of its lists.
  size_t bytes() const;
  /// The row-major position of each stored element.
  std::pmr::vector<int64_t> positions() const;

 private:
  struct Level {
    int64_t size = 0, stride = 0;
    bool compressed = false;
    std::vector<int32_t> segments, indices;
  };
  void add_level(const fb::Level& table, int64_t size, int64_t stride);

  Shape shape_;
  std::vector<Level> levels_;
  int64_t stored_ = 1;
};

ir::ConstantPtr densify(const ir::ConstantPtr& stored, DType dtype, SparseLayout layout);

/// GGML's name for the type, or nothing if it is not one of those.
std::string_view ggml_format(fb::Storage storage);
/// GGML's blocks hold their own scales. Those with a scale alone stay quantized, as int8, where that is exact.
std::pair<ir::Element, ir::ConstantPtr> read_ggml(const ir::ConstantPtr& blocks, std::string_view format,
                                                  const Shape& shape);

}  // namespace dunnock::import::tflite
