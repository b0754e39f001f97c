// custom_operator MODEL: runs a model that uses an operator of its own, com.example.Swish.
#include <cmath>
#include <dunnock/dunnock.hpp>
#include <iostream>

dunnock::CustomKernel swish(dunnock::CustomNode& node) {
  if (node.inputs.size() != 1 || node.inputs[0].dtype != dunnock::DType::f32)
    throw dunnock::ModelError("it takes one tensor of floats");
  return [beta = node.attribute("beta", 1.0)](auto inputs, auto outputs) {
    std::ranges::transform(inputs[0].template values<const float>(), outputs[0].template values<float>().begin(),
                           [&](float x) { return x / (1 + std::exp(-beta * x)); });
  };
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: custom_operator MODEL");
  dunnock::register_operator("com.example.Swish", swish);
  dunnock::Session session(argv[1]);
  const float x[] = {-1, 0, 1, 2};
  const auto outputs = session.run({dunnock::Tensor(x, {4})});
  for (const float y : outputs[0].values<float>()) std::cout << y << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
