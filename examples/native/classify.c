// classify_c MODEL PHOTO: names what is in a photo, with a classifier that takes 8-bit pixels.
#include <dunnock/dunnock.h>
#include <stdio.h>
#include <stdlib.h>

#include "photo.h"

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(dunnock_status status) {
  if (status != DUNNOCK_OK) fail(dunnock_last_error());
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage: classify_c MODEL PHOTO");
  dunnock_session* session;
  dunnock_tensor_info input, output;
  check(dunnock_session_open(argv[1], NULL, &session));
  check(dunnock_session_input(session, 0, &input));
  check(dunnock_session_output(session, 0, &output));

  dunnock_tensor image = {DUNNOCK_UINT8, 4, {1, input.shape[1], input.shape[2], input.shape[3]}};
  image.data = malloc(dunnock_tensor_bytes(&image));
  if (!image.data || !read_photo(argv[2], image.data, image.shape[1], image.shape[2], image.shape[3]))
    fail("cannot read the photo");

  dunnock_tensor stored = {0}, scores = {0};
  check(dunnock_session_run(session, &image, 1, &stored, 1));
  check(dunnock_to_float(&stored, &output.quantization, &scores));

  const float* values = scores.data;
  size_t best = 0;
  for (size_t i = 0; i < dunnock_tensor_bytes(&scores) / sizeof(float); ++i) best = values[i] > values[best] ? i : best;
  const char* label = dunnock_session_label(session, best);
  printf("%zu %.3f %s\n", best, values[best], label ? label : "");

  dunnock_tensor_release(&scores);
  dunnock_tensor_release(&stored);
  free(image.data);
  dunnock_session_destroy(session);
}
