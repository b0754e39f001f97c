#include "import/onnx/message.hpp"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "base/text.hpp"

namespace dunnock::import::onnx {
namespace {

[[noreturn]] void refuse_damage() { fail("the file is cut short or damaged: it is not a valid protocol buffer"); }

void append_varints(std::string_view data, std::vector<int64_t>& values) {
  const char* const end = data.data() + data.size();
  try {
    for (const char* at = data.data(); at != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
    }
  } catch (const protozero::exception&) {
    refuse_damage();
  }
}

}  // namespace

Message::Message(std::string_view bytes) : size_(bytes.size()) {
  using protozero::pbf_wire_type;
  constexpr size_t kUsualFields = 8;
  if (!bytes.empty()) fields_.reserve(kUsualFields);
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    while (reader.next()) {
      const uint32_t number = reader.tag();  // Debug builds forget it once the value is read.
      if (reader.wire_type() == pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        fields_.push_back({number, Kind::bytes, {view.data(), view.size()}});
      } else {
        const std::string_view rest = bytes.substr(bytes.size() - reader.length());
        reader.skip();
        fields_.push_back({number, reader.wire_type() == pbf_wire_type::varint ? Kind::varint : Kind::fixed,
                           rest.substr(0, rest.size() - reader.length())});
      }
    }
  } catch (const protozero::exception&) {
    refuse_damage();
  }
}

bool Message::has(uint32_t number) const { return std::ranges::contains(fields_, number, &Field::number); }

int64_t Message::integer(uint32_t number) const {
  const std::vector<int64_t> values = integers(number);
  return values.empty() ? 0 : values.back();
}

std::string_view Message::bytes(uint32_t number) const {
  std::string_view last;
  for (const Field& field : fields_) {
    if (field.number == number && field.kind == Kind::bytes) last = field.data;
  }
  return last;
}

std::vector<std::string_view> Message::list(uint32_t number) const {
  std::vector<std::string_view> items;
  for (const Field& field : fields_) {
    if (field.number == number && field.kind == Kind::bytes) items.push_back(field.data);
  }
  return items;
}

std::vector<int64_t> Message::integers(uint32_t number) const {
  std::vector<int64_t> values;
  for (const Field& field : fields_) {
    if (field.number == number && field.kind != Kind::fixed) append_varints(field.data, values);
  }
  return values;
}

std::vector<std::string_view> Message::reals(uint32_t number) const {
  std::vector<std::string_view> runs;
  for (const Field& field : fields_) {
    if (field.number == number && field.kind != Kind::varint) runs.push_back(field.data);
  }
  return runs;
}

}  // namespace dunnock::import::onnx
