#include "import/tflite/operators/custom_options.hpp"

#include <flatbuffers/flexbuffers.h>

#include <cstring>

#include "base/watch.hpp"

namespace dunnock::import::tflite {
namespace {

/// Values may share what they point to, so a long buffer is walked with a record of what has been seen. A short one is
/// not, since FlatBuffers then refuses one that shares more than about 60 of them.
bool is_flexbuffer(const uint8_t* data, size_t size) {
  constexpr size_t kLongestWithoutRecord = 8192;
  std::vector<uint8_t> seen;
  return flexbuffers::VerifyBuffer(data, size, size > kLongestWithoutRecord ? &seen : nullptr);
}

/// For the same reason, the copies can be far larger than the buffer.
void charge_for(Charge& copies, size_t bytes) {
  copies.add("a custom operator's options", sizeof(Attribute) + bytes);
  poll(static_cast<int64_t>(sizeof(Attribute) + bytes));
}

template <class List>
Attribute list_of(const List& list, Charge& copies) {
  std::vector<int64_t> ints;
  std::vector<double> reals;
  std::vector<std::string> strings;
  for (size_t i = 0; i < list.size(); ++i) {
    const flexbuffers::Reference item = list[i];
    charge_for(copies, item.AsString().size());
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

Attribute value_of(const flexbuffers::Reference& value, Charge& copies) {
  charge_for(copies, value.AsBlob().size());  // which is a string's too
  if (value.IsFloat()) return value.AsDouble();
  if (value.IsString()) return value.AsString().str();
  if (value.IsBlob()) return bytes_of(value.AsBlob().data(), value.AsBlob().size());
  if (value.IsTypedVector()) return list_of(value.AsTypedVector(), copies);
  if (value.IsFixedTypedVector()) return list_of(value.AsFixedTypedVector(), copies);
  require<UnsupportedError>(!value.IsMap(), "an option is a map");
  return value.IsVector() ? list_of(value.AsVector(), copies) : value.AsInt64();
}

}  // namespace

std::map<std::string, Attribute> all_options(const Call& op) {
  std::vector<uint8_t> bytes = op.def().fields.custom_options;
  const size_t size = bytes.size();
  if (size == 0) return {};
  bytes.push_back(0);  // The verifier does not check that keys end.
  if (!is_flexbuffer(bytes.data(), size) || !flexbuffers::GetRoot(bytes.data(), size).IsMap())
    return {{"options", bytes_of(bytes.data(), size)}};
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes.data(), size).AsMap();
  std::map<std::string, Attribute> options;
  Charge copies;
  for (size_t i = 0; i < map.size(); ++i) {
    const char* const key = map.Keys()[i].AsKey();
    charge_for(copies, std::strlen(key));
    options[key] = value_of(map.Values()[i], copies);
  }
  return options;
}

NamedOptions::NamedOptions(const Call& op) : bytes_(op.def().fields.custom_options) {
  require(bytes_.empty() || is_flexbuffer(bytes_.data(), bytes_.size()), "its options are damaged");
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
