// The options of a custom operator, which are a FlexBuffers map or the bytes of a C struct.
#pragma once

#include <string>
#include <vector>

#include "dunnock/extend.hpp"
#include "import/tflite/frame.hpp"

namespace dunnock::import::tflite {

/// An option that is left out reads as zero or empty.
class NamedOptions {
 public:
  explicit NamedOptions(const Call& op);

  int64_t integer(const char* key, int64_t otherwise = 0) const;
  bool flag(const char* key) const { return integer(key) != 0; }
  float real(const char* key) const;
  std::string string(const char* key) const;
  Shape ints(const char* key) const;

 private:
  auto find(const char* key) const;

  std::vector<uint8_t> bytes_;
};

/// For an operator that the program has registered, as `CustomNode::attributes` describes them.
std::map<std::string, Attribute> all_options(const Call& op);

/// The first `count` fields of a struct of int32.
Shape struct_options(const Call& op, size_t count);

}  // namespace dunnock::import::tflite
