#include <gtest/gtest.h>

#include <array>
#include <string>
#include <thread>
#include <vector>

#include "dunnock/dunnock.h"
#include "dunnock/extend.hpp"

namespace {

/// An ONNX model, encoded by hand, whose one node takes the float32 vector "x" and gives "y".
std::string model_of(const std::string& type) {
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const std::string node = field(1, "x") + field(2, "y") + field(4, type);
  const std::string vector = field(1, "\x08\x01" + field(2, field(1, field(2, "n"))));
  const std::string graph = field(1, node) + field(11, field(1, "x") + field(2, vector)) + field(12, field(1, "y"));
  return "\x08\x08" + field(2, "a test") + field(7, graph) + field(8, "\x10\x11");
}

class CApi : public testing::Test {
 protected:
  void TearDown() override {
    dunnock_tensor_release(&output);
    dunnock_session_destroy(session);
    dunnock::register_operator("Mine", nullptr);
  }
  dunnock_status load(const std::string& type, const dunnock_options* options = nullptr) {
    const std::string model = model_of(type);
    return dunnock_session_from_memory(model.data(), model.size(), options, &session);
  }
  dunnock_status run() { return dunnock_session_run(session, &input, 1, &output, 1); }
  std::vector<float> result() const {
    const auto* values = static_cast<const float*>(output.data);
    const size_t count = dunnock_tensor_bytes(&output) / sizeof(float);
    return {values, values + count};
  }
  static bool error_has(const std::string& part) { return std::string(dunnock_last_error()).contains(part); }

  std::array<float, 3> x{1, -2, 3};
  dunnock_tensor input{DUNNOCK_FLOAT32, 1, {3}, x.data()};
  dunnock_tensor output{};
  dunnock_session* session = nullptr;
};

TEST_F(CApi, AllocatesAnOutputAndThenWritesItInPlace) {
  ASSERT_EQ(load("Neg"), DUNNOCK_OK) << dunnock_last_error();
  ASSERT_EQ(run(), DUNNOCK_OK);
  EXPECT_EQ(result(), (std::vector<float>{-1, 2, -3}));
  const void* place = output.data;
  x[0] = 5;
  ASSERT_EQ(run(), DUNNOCK_OK);
  EXPECT_EQ(output.data, place);
  EXPECT_EQ(result()[0], -5);
}

TEST_F(CApi, ALimitHasItsOwnStatusAndCancellingAnIdleSessionDoesNothing) {
  dunnock_options* options = nullptr;
  ASSERT_EQ(dunnock_options_create(&options), DUNNOCK_OK);
  EXPECT_EQ(dunnock_options_set_limit(options, "size", 1), DUNNOCK_INPUT_ERROR);
  EXPECT_EQ(dunnock_options_set_limit(options, "operators", 0), DUNNOCK_OK);
  EXPECT_EQ(load("Neg", options), DUNNOCK_LIMIT_ERROR);
  dunnock_options_destroy(options);
  ASSERT_EQ(load("Neg"), DUNNOCK_OK);
  dunnock_session_cancel(session);
  EXPECT_EQ(run(), DUNNOCK_OK);
}

TEST_F(CApi, DescribesTheModel) {
  ASSERT_EQ(load("Neg"), DUNNOCK_OK);
  dunnock_tensor_info info;
  ASSERT_EQ(dunnock_session_input(session, 0, &info), DUNNOCK_OK);
  EXPECT_STREQ(info.name, "x");
  EXPECT_EQ(std::tuple(info.dtype, info.rank, info.shape[0], info.quantization.count), std::tuple(0, 1, -1, 0U));
  EXPECT_EQ(dunnock_session_output(session, dunnock_session_output_count(session), &info), DUNNOCK_INPUT_ERROR);
  EXPECT_STREQ(dunnock_session_metadata(session, "producer_name"), "a test");
  EXPECT_EQ(dunnock_session_label(session, 0), nullptr);
}

TEST_F(CApi, OptionsReachThePlanAndAStreamOutlivesItsSession) {
  dunnock_options* options = nullptr;
  ASSERT_EQ(dunnock_options_create(&options), DUNNOCK_OK);
  EXPECT_EQ(dunnock_options_set_backends(options, "CpuRef, acl_neon"), DUNNOCK_OK);
  EXPECT_EQ(dunnock_options_set_shape(options, "x", input.shape, 1), DUNNOCK_OK);
  EXPECT_EQ(dunnock_options_set_precision(options, "fp8"), DUNNOCK_INPUT_ERROR);
  EXPECT_EQ(load("Neg", options), DUNNOCK_OK);
  dunnock_options_destroy(options);
  dunnock_session* stream = nullptr;
  ASSERT_EQ(dunnock_session_stream(session, &stream), DUNNOCK_OK);
  dunnock_session_destroy(std::exchange(session, stream));

  char* json = nullptr;
  ASSERT_EQ(dunnock_session_plan_json(session, &json), DUNNOCK_OK);
  const std::string plan = json;
  dunnock_free(json);
  EXPECT_NE(plan.find("\"backend\": \"reference\""), std::string::npos);
  EXPECT_NE(plan.find("float32 [3]"), std::string::npos);
  EXPECT_EQ(run(), DUNNOCK_OK);
}

TEST_F(CApi, OptionsReachTheGpuBackend) {
  dunnock_options* options = nullptr;
  ASSERT_EQ(dunnock_options_create(&options), DUNNOCK_OK);
  EXPECT_EQ(dunnock_options_set_backends(options, "opencl"), DUNNOCK_OK);
  for (const auto set :
       {dunnock_options_set_device, dunnock_options_set_cache_dir, dunnock_options_set_opencl_library}) {
    EXPECT_EQ(set(options, nullptr), DUNNOCK_INPUT_ERROR);
    EXPECT_EQ(set(options, "/no/such/thing"), DUNNOCK_OK);
  }
  EXPECT_EQ(load("Neg", options), DUNNOCK_RUN_ERROR);
  EXPECT_TRUE(error_has("/no/such/thing")) << dunnock_last_error();
  dunnock_options_destroy(options);
}

TEST_F(CApi, EachFailureHasItsStatusAndText) {
  EXPECT_EQ(dunnock_session_open("no such file", nullptr, &session), DUNNOCK_MODEL_ERROR);
  EXPECT_TRUE(error_has("no such file"));
  std::thread([] { EXPECT_STREQ(dunnock_last_error(), ""); }).join();
  EXPECT_EQ(load("Mine"), DUNNOCK_UNSUPPORTED);
  EXPECT_EQ(run(), DUNNOCK_INPUT_ERROR);
  EXPECT_TRUE(error_has("'session' is null"));
  ASSERT_EQ(load("Neg"), DUNNOCK_OK);
  for (const dunnock_tensor& wrong : {dunnock_tensor{99, 1, {3}, x.data()},
                                      {DUNNOCK_FLOAT32, 13, {3}, x.data()},
                                      {DUNNOCK_FLOAT32, 1, {-3}, x.data()},
                                      {DUNNOCK_FLOAT32, 1, {3}, nullptr},
                                      {DUNNOCK_INT32, 1, {3}, x.data()}}) {
    input = wrong;
    EXPECT_EQ(run(), DUNNOCK_INPUT_ERROR);
    EXPECT_EQ(output.owner, nullptr);
  }
  EXPECT_EQ(dunnock_session_run(session, nullptr, 1, &output, 1), DUNNOCK_INPUT_ERROR);
}

TEST_F(CApi, NoExceptionPasses) {
  dunnock::register_operator("Mine", [](dunnock::CustomNode&) { return [](auto, auto) { throw 42; }; });
  ASSERT_EQ(load("Mine"), DUNNOCK_OK);
  EXPECT_EQ(run(), DUNNOCK_ERROR);
  EXPECT_EQ(output.owner, nullptr);
}

TEST_F(CApi, QuantizesAndBack) {
  const float scale = 0.5F;
  const int32_t zero_point = 3;
  const dunnock_quantization quantization{1, &scale, &zero_point};
  dunnock_tensor stored{};
  ASSERT_EQ(dunnock_from_float(&input, DUNNOCK_UINT8, &quantization, &stored), DUNNOCK_OK);
  EXPECT_EQ(dunnock_to_float(&stored, &quantization, &output), DUNNOCK_OK);
  dunnock_tensor_release(&stored);
  EXPECT_EQ(result(), (std::vector<float>{1, -1.5, 3}));
}

}  // namespace
