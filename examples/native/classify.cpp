// classify_cpp MODEL PHOTO: names what is in a photo, with a classifier that takes 8-bit pixels.
#include <dunnock/dunnock.hpp>
#include <iostream>

#include "photo.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: classify_cpp MODEL PHOTO");
  dunnock::Session session(argv[1]);
  const dunnock::Shape& shape = session.inputs()[0].shape;
  const dunnock::Tensor image(dunnock::DType::u8, {1, shape[1], shape[2], shape[3]});
  if (!read_photo(argv[2], image.values<uint8_t>().data(), shape[1], shape[2], shape[3]))
    throw std::runtime_error("cannot read the photo");

  const auto& quantization = session.outputs()[0].quantization;
  const dunnock::Tensor scores = to_float(session.run({image})[0], quantization ? &*quantization : nullptr);

  const std::span<float> values = scores.values<float>();
  const size_t best = std::ranges::max_element(values) - values.begin();
  std::cout << best << ' ' << values[best] << ' ' << (best < session.labels().size() ? session.labels()[best] : "")
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
