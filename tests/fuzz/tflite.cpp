// TFLite and Circle files.
#include <cstring>

#include "exercise.hpp"

using namespace dunnock::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view contents = as_text(data, size);
  if (size < 8 || (contents.substr(4, 4) != "TFL3" && contents.substr(4, 4) != "CIR0")) return -1;
  exercise(contents);
  return 0;
}

// Moving any bytes breaks a flatbuffer's offsets, so most changes are to one number where it lies.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  if (size < sizeof(int32_t) || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const auto value = static_cast<int32_t>(awkward_number(random, 32));
  const size_t width = random() % 4 == 0 ? 1 : sizeof value;
  std::memcpy(data + random() % (size / width) * width, &value, width);
  return size;
}
