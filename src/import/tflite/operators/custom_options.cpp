#include "import/tflite/operators/custom_options.hpp"

#include <flatbuffers/flexbuffers.h>

#include <cstring>

namespace dunnock::import::tflite {
namespace {

template <class List>
Attribute list_of(const List& list) {
  std::vector<int64_t> ints;
  std::vector<double> reals;
  std::vector<std::string> strings;
  for (size_t i = 0; i < list.size(); ++i) {
    const flexbuffers::Reference item = list[i];
    if (item.IsIntOrUint() || item.IsBool()) ints.push_back(item.AsInt64());
    if (item.IsNumeric()) reals.push_back(item.AsDouble());
    if (item.IsString()) strings.push_back(item.AsString().str());
  }
  if (ints.size() == list.size()) return ints;
  if (reals.size() == list.size()) return reals;
  require<UnsupportedError>(strings.size() == list.size(), "an option is a list of mixed or nested values");
  return strings;
}

Attribute bytes_of(const uint8_t* data, size_t size) { return Tensor(data, {static_cast<int64_t>(size)}).clone(); }

Attribute value_of(const flexbuffers::Reference& value) {
  if (value.IsFloat()) return value.AsDouble();
  if (value.IsString()) return value.AsString().str();
  if (value.IsBlob()) return bytes_of(value.AsBlob().data(), value.AsBlob().size());
  if (value.IsTypedVector()) return list_of(value.AsTypedVector());
  if (value.IsFixedTypedVector()) return list_of(value.AsFixedTypedVector());
  require<UnsupportedError>(!value.IsMap(), "an option is a map");
  return value.IsVector() ? list_of(value.AsVector()) : value.AsInt64();
}

}  // namespace

std::map<std::string, Attribute> all_options(const Call& op) {
  std::vector<uint8_t> bytes = op.def().fields.custom_options;
  const size_t size = bytes.size();
  if (size == 0) return {};
  bytes.push_back(0);  // The verifier does not check that keys end.
  if (!flexbuffers::VerifyBuffer(bytes.data(), size) || !flexbuffers::GetRoot(bytes.data(), size).IsMap())
    return {{"options", bytes_of(bytes.data(), size)}};
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes.data(), size).AsMap();
  std::map<std::string, Attribute> options;
  for (size_t i = 0; i < map.size(); ++i) options[map.Keys()[i].AsKey()] = value_of(map.Values()[i]);
  return options;
}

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
