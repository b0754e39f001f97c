// ONNX files, with any external data.
#include <algorithm>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>

#include "exercise.hpp"

using namespace dunnock::fuzz;

namespace {

struct Field {
  std::string_view whole, payload;
  uint32_t key;
};

/// None if the bytes are not a message.
std::vector<Field> fields_of(std::string_view bytes) try {
  std::vector<Field> fields;
  const auto position = [&](const protozero::pbf_reader& reader) { return bytes.size() - reader.length(); };
  protozero::pbf_reader reader(bytes.data(), bytes.size());
  for (size_t start = 0; reader.next(); start = position(reader)) {
    Field field{.key = reader.tag_and_type()};
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.payload = {view.data(), view.size()};
    } else {
      reader.skip();
    }
    field.whole = bytes.substr(start, position(reader) - start);
    fields.push_back(field);
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string varint(uint64_t value) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, value);
  return bytes;
}

/// Changes one field, at any depth, and keeps the lengths around it right.
std::string mutated(std::string_view bytes, Random& random, int depth = 0) {
  constexpr int kDeepest = 24;
  const std::vector<Field> fields = depth < kDeepest ? fields_of(bytes) : std::vector<Field>();
  std::string result(bytes);
  if (fields.empty()) {
    const size_t width = bytes.size() % 8 == 0 ? 8 : 4;
    if (bytes.empty() || bytes.size() % width != 0 || random() % 4 == 0) {
      result.resize(bytes.size() + width);
      result.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(result.data()), bytes.size(), result.size()));
    } else {
      const int64_t value = awkward_number(random, 8 * width);
      std::memcpy(&result[random() % (bytes.size() / width) * width], &value, width);
    }
    return result;
  }
  // Half the time by size, so that the graph is picked more often than the producer's name.
  const char* spot = &bytes[random() % bytes.size()];
  const Field& field = random() % 2 == 0
                           ? fields[random() % fields.size()]
                           : *std::ranges::find_if(fields, [&](const Field& f) { return spot < f.whole.end(); });
  std::string replacement;
  if (random() % 8 == 0) {
    for (auto copies = random() % 2 * 2; copies > 0; --copies) replacement += field.whole;
  } else if (field.payload.data() != nullptr) {
    const std::string payload = mutated(field.payload, random, depth + 1);
    replacement = varint(field.key) + varint(payload.size()) + payload;
  } else if (field.key % 8 == 0) {
    replacement = varint(field.key) + varint(awkward_number(random, 64));
  } else {
    replacement = field.whole;
    replacement.back() = static_cast<char>(random());  // a float's sign and exponent
  }
  return result.replace(field.whole.data() - bytes.data(), field.whole.size(), replacement);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view contents = as_text(data, size);
  if (contents.contains("location")) write_file("weights.bin", contents);
  exercise(contents);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  return mutated(as_text(data, size), random).copy(reinterpret_cast<char*>(data), most);
}
