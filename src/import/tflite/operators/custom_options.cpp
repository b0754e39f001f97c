#include "import/tflite/operators/custom_options.hpp"

#include <flatbuffers/flexbuffers.h>

#include <cstring>

namespace dunnock::import::tflite {

NamedOptions::NamedOptions(const Call& op) : bytes_(op.def().fields.custom_options) {
  require(bytes_.empty() || flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size()), "its options are damaged");
  bytes_.push_back(0);  // The verifier does not check that keys end.
}

auto NamedOptions::find(const char* key) const {
  const size_t size = bytes_.size() - 1;
  return size == 0 ? flexbuffers::Reference() : flexbuffers::GetRoot(bytes_.data(), size).AsMap()[key];
}

int64_t NamedOptions::integer(const char* key, int64_t otherwise) const {
  const flexbuffers::Reference value = find(key);
  return value.IsNull() ? otherwise : value.AsInt32();
}

float NamedOptions::real(const char* key) const { return find(key).AsFloat(); }

std::string NamedOptions::string(const char* key) const { return find(key).AsString().str(); }

Shape NamedOptions::ints(const char* key) const {
  const auto read = [](const auto& list) {
    Shape values;
    for (size_t i = 0; i < list.size(); ++i) values.push_back(list[i].AsInt32());
    return values;
  };
  const flexbuffers::Reference value = find(key);
  return value.IsTypedVector() ? read(value.AsTypedVector()) : read(value.AsVector());
}

Shape struct_options(const Call& op, size_t count) {
  const std::vector<uint8_t>& bytes = op.def().fields.custom_options;
  std::vector<int32_t> fields(count);
  require(bytes.size() >= std::span(fields).size_bytes(), "its options are too short");
  std::memcpy(fields.data(), bytes.data(), std::span(fields).size_bytes());
  return to_shape(fields);
}

}  // namespace dunnock::import::tflite
