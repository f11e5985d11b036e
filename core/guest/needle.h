/* What a search looks for: literal bytes, or a POSIX extended expression. */
#ifndef GUEST_NEEDLE_H
#define GUEST_NEEDLE_H

#include "wire.h"

#include <regex.h>

enum { MAX_NEEDLE = 16 << 10 };

struct needle {
  const char *text;
  const char *legacy; /* the spelling for lines that are not UTF-8; empty when it is the same */
  size_t size;
  bool is_regex, ignore_case;
  regex_t as_utf8, as_bytes;
  bool has_utf8, has_bytes;
};

/* Returns 0 or a status. Call needle_free either way. */
int needle_read(struct needle *needle, struct reader *arguments);
/* Whether needle_find may be given many lines at once. */
bool needle_scans_blocks(const struct needle *needle);
/* The first hit, or NULL. `bytes[size]` must be writable. `flags` may hold REG_NOTBOL and REG_NOTEOL. */
__attribute__((nonnull)) const char *needle_find(const struct needle *needle, char *bytes, size_t size, int flags);
void needle_free(struct needle *needle);

#endif
