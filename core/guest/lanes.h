/* Sixteen bytes at a time, on any processor. musl's own string functions go a word at a time. */
#ifndef GUEST_LANES_H
#define GUEST_LANES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 16 };
typedef unsigned char lanes __attribute__((vector_size(LANES)));

static inline lanes load_lanes(const char *bytes) {
  lanes loaded;
  memcpy(&loaded, bytes, LANES);
  return loaded;
}

static inline bool any_lane(lanes mask) {
  uint64_t halves[2];
  memcpy(halves, &mask, LANES);
  return (halves[0] | halves[1]) != 0;
}

static inline const char *find_byte(const char *bytes, size_t size, unsigned char byte) {
  size_t at = 0;
  while (size - at >= LANES && !any_lane((lanes)(load_lanes(bytes + at) == byte)))
    at += LANES;
  return memchr(bytes + at, byte, size - at);
}

#endif
