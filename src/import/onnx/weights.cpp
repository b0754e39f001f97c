#include "import/onnx/weights.hpp"

#include <array>
#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "import/onnx/message.hpp"

namespace dunnock::import::onnx {
namespace {

/// What a field holds, for those on the way to a tensor's data.
enum class Content : uint8_t { model, graph, node, attribute, tensor, data };

struct Route {
  Content from;
  uint32_t field;
  Content to;
};

constexpr std::array kRoutes = std::to_array<Route>({
    {Content::model, ModelProto::kGraph, Content::graph},
    {Content::graph, GraphProto::kInitializer, Content::tensor},
    {Content::graph, GraphProto::kNode, Content::node},
    {Content::node, NodeProto::kAttribute, Content::attribute},
    {Content::attribute, AttributeProto::kTensor, Content::tensor},
    {Content::attribute, AttributeProto::kGraph, Content::graph},
    {Content::tensor, TensorProto::kRawData, Content::data},
    {Content::tensor, TensorProto::kFloatData, Content::data},
    {Content::tensor, TensorProto::kDoubleData, Content::data},
});

/// Weights in subgraphs that are nested deeper are read along with the rest.
constexpr int kDeepest = 32;

/// It gives up on a damaged message, which the parser will refuse.
void search(Scout& scout, Content content, uint64_t at, uint64_t end, int depth) try {
  using protozero::pbf_wire_type;
  if (content == Content::data) return scout.leave_out(at, end - at);
  while (at < end && depth < kDeepest) {
    const std::string_view head = scout.at(at);
    const char* next = head.data();
    const auto varint = [&] { return protozero::decode_varint(&next, head.data() + head.size()); };
    const uint64_t key = varint();
    const auto wire = static_cast<pbf_wire_type>(key % 8);
    const uint64_t size = wire == pbf_wire_type::length_delimited ? varint()
                          : wire == pbf_wire_type::fixed64        ? 8
                          : wire == pbf_wire_type::fixed32        ? 4
                                                                  : (varint(), 0);
    at += next - head.data();
    if (at > end || size > end - at) return;
    for (const Route& route : kRoutes) {
      if (size >= Scout::kLeastHole && route.from == content && route.field == key / 8)
        search(scout, route.to, at, at + size, depth + 1);
    }
    at += size;
  }
} catch (const protozero::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

void find_weights(Scout& scout) { search(scout, Content::model, 0, scout.size(), 0); }

}  // namespace dunnock::import::onnx
