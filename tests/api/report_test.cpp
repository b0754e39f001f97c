#include "dunnock/report.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace dunnock {
namespace {

using nlohmann::json;

const PlanInfo kPlan{.arena_bytes = 64,
                     .steps = {{.kind = "conv",
                                .kernel = "gemm",
                                .backend = "cpu",
                                .sources = {"Conv \"a\"\\\n\xFF"},
                                .band_group = 3,
                                .seconds = 2e-6},
                               {.kind = "fft",
                                .kernel = "fft",
                                .backend = "reference",
                                .reason = "no kernel",
                                .after = {0},
                                .band_group = 3,
                                .seconds = 1e-6}}};

TEST(Report, JsonGivesAReasonOnlyWhereThereIsOne) {
  const json plan = json::parse(to_json(kPlan));
  EXPECT_EQ(plan["arena_bytes"], 64);
  EXPECT_FALSE(plan["steps"][0].contains("reason"));
  EXPECT_EQ(plan["steps"][1]["reason"], "no kernel");
}

TEST(Report, JsonReplacesBytesThatAreNotText) {
  EXPECT_EQ(json::parse(to_json(kPlan))["steps"][0]["sources"][0], "Conv \"a\"\\\n\uFFFD");
}

TEST(Report, JsonNamesOpenDimensions) {
  const TensorInfo tensor{.shape = {-1, 3, -1}, .dim_names = {"batch", "channels", ""}};
  EXPECT_EQ(json::parse(to_json(tensor))["shape"].dump(), R"(["batch",3,null])");
  EXPECT_TRUE(json::parse(to_json(TensorInfo{.has_rank = false}))["shape"].is_null());
}

TEST(Report, DotHasEdgesBandsAndQuotedNames) {
  const std::string dot = to_dot(kPlan);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "s0 -> s1;", dot);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "s0; s1; }", dot);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "Conv \\\"a\\\"\\\\ \uFFFD\\n", dot);
}

TEST(Report, TraceLaysStepsEndToEndOnATrackPerBackend) {
  const json events = json::parse(to_trace(kPlan))["traceEvents"];
  ASSERT_EQ(events.size(), 4U);
  EXPECT_EQ(events[2]["args"]["name"], "reference");
  EXPECT_NE(events[1]["tid"], events[3]["tid"]);
  EXPECT_DOUBLE_EQ(events[3]["ts"], 2);
}

}  // namespace
}  // namespace dunnock
