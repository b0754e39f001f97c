// The command's .npy files. What is accepted goes through a model, and must survive being written and read again.
#include "formats/npy.hpp"

#include <cstdlib>
#include <cstring>

#include "dunnock/builder.hpp"
#include "exercise.hpp"

using namespace dunnock;

namespace {

Tensor through_a_model(const Tensor& tensor) {
  Builder builder;
  builder.output("y", builder.input("x", tensor.dtype(), tensor.shape()));
  return Session(builder.model(), {.threads = 1}).run({tensor})[0];
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Tensor tensor;
  try {
    tensor = through_a_model(cli::decode_npy(fuzz::as_text(data, size)));
  } catch (const Error&) {
    return 0;
  }
  if (tensor.dtype() == DType::bf16) tensor = to_float(tensor);
  const Tensor again = cli::decode_npy(cli::encode_npy(tensor));
  const bool same = again.dtype() == tensor.dtype() && again.shape() == tensor.shape() &&
                    std::memcmp(again.data(), tensor.data(), tensor.bytes()) == 0;
  if (!same) std::abort();
  return 0;
}
