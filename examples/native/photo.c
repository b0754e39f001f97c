#include "photo.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#include <stb/stb_image.h>

int read_photo(const char* path, uint8_t* pixels, int64_t height, int64_t width, int64_t channels) {
  int rows, columns;
  uint8_t* photo = stbi_load(path, &columns, &rows, NULL, (int)channels);
  if (!photo) return 0;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, pixels += channels)
      memcpy(pixels, photo + (y * rows / height * columns + x * columns / width) * channels, channels);
  }
  stbi_image_free(photo);
  return 1;
}
