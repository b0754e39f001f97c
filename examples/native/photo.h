#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Reads a JPEG, PNG or BMP into `height` rows of `width` pixels, taking the nearest for each. Returns 0 if it cannot.
int read_photo(const char* path, uint8_t* pixels, int64_t height, int64_t width, int64_t channels);

#ifdef __cplusplus
}
#endif
