/* Bytes in and out: a growing buffer to write fields to, and a checked reader of fields. */
#ifndef GUEST_WIRE_H
#define GUEST_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct buffer {
  char *bytes;
  size_t start, end, capacity;
};

/* Reading past the end sets `bad` and gives zeros, so a caller checks once, after its last field. */
struct reader {
  char *at, *end;
  bool bad;
};

/* Under a memory cgroup the kernel kills rather than refuses, so these abort and never return NULL. */
void *allocate(size_t size);
void *reallocate(void *block, size_t size);

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t buffer_size(const struct buffer *buffer) { return buffer->end - buffer->start; }
static inline char *buffer_data(const struct buffer *buffer) { return buffer->bytes + buffer->start; }

/* Makes room for `size` bytes at the end. Add what was used to `end`. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

void put_bytes(struct buffer *buffer, const void *bytes, size_t size);
void put_number(struct buffer *buffer, uint64_t value, size_t width);
void put_string(struct buffer *buffer, const char *bytes, size_t size);
void put_text(struct buffer *buffer, const char *text);
/* For this and the next, a NULL ends the list. */
size_t count_texts(char *const *texts);
void put_texts(struct buffer *buffer, char *const *texts);
void put_stat(struct buffer *buffer, const struct stat *info);

uint64_t get_number(struct reader *reader, size_t width);
char *get_text(struct reader *reader);
struct timespec get_time(struct reader *reader);
/* A counted list of texts, ended by NULL. The caller frees the list alone. */
char **get_texts(struct reader *reader);

#endif
