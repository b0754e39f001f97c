#include <dunnock/dunnock.hpp>
#include <iostream>

int main() {
  dunnock::Session session("demo/fashion.tflite");
  const std::vector<uint8_t> pixels(784, 0);
  const auto outputs = session.run({dunnock::Tensor(pixels.data(), {1, 28, 28, 1})});
  for (const float score : outputs[0].values<float>()) std::cout << score << '\n';
}
