#include "import/tflite/weights.hpp"

#include <flatbuffers/flatbuffers.h>

#include "tflite_generated/schema_generated.h"

namespace dunnock::import::tflite {
namespace {

namespace fb = tflite_schema;
using flatbuffers::uoffset_t;
using flatbuffers::voffset_t;

// FlatBuffers' own accessors need the whole buffer in memory. Here all that is missing, or outside the file, is at a
// position where every number is zero.
constexpr uint64_t kNowhere = UINT64_MAX / 2;

template <class T>
T number(Scout& scout, uint64_t position) {
  T value = 0;
  const std::string_view bytes = scout.at(position);
  if (bytes.size() >= sizeof value) bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

uint64_t follow(Scout& scout, uint64_t position) { return position + number<uoffset_t>(scout, position); }

uint64_t field(Scout& scout, uint64_t table, voffset_t entry) {
  const uint64_t vtable = table - number<flatbuffers::soffset_t>(scout, table);
  const voffset_t offset = entry < number<voffset_t>(scout, vtable) ? number<voffset_t>(scout, vtable + entry) : 0;
  return offset == 0 ? kNowhere : table + offset;
}

}  // namespace

void find_weights(Scout& scout) {
  const uint64_t list = follow(scout, field(scout, follow(scout, 0), fb::Model::VT_BUFFERS));
  std::vector<uint64_t> buffers;
  const uint64_t end = list + (uint64_t{number<uoffset_t>(scout, list)} + 1) * sizeof(uoffset_t);
  if (end > scout.size()) return;
  const Charge charge("reading the model", (end - list) * 4);
  for (uint64_t at = list + sizeof(uoffset_t); at < end; at += sizeof(uoffset_t)) buffers.push_back(follow(scout, at));
  for (const uint64_t buffer : buffers) {
    const uint64_t data = field(scout, buffer, fb::Buffer::VT_DATA);
    const uint64_t offset = field(scout, buffer, fb::Buffer::VT_OFFSET);
    const uint64_t size = field(scout, buffer, fb::Buffer::VT_SIZE);
    scout.leave_out(number<uint64_t>(scout, offset), number<uint64_t>(scout, size));
    const uint64_t inside = follow(scout, data);
    scout.leave_out(inside + sizeof(uoffset_t), number<uoffset_t>(scout, inside));
  }
}

}  // namespace dunnock::import::tflite
