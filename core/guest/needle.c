#include "needle.h"

#include "lanes.h"
#include "text.h"

#include <string.h>

enum { CASE_BIT = 0x20 };

int needle_read(struct needle *needle, struct reader *arguments) {
  uint64_t flags = get_number(arguments, 1);
  needle->text = get_text(arguments);
  needle->legacy = get_text(arguments);
  needle->size = strlen(needle->text);
  needle->is_regex = flags & SEARCH_REGEX;
  needle->ignore_case = flags & SEARCH_IGNORE_CASE;
  if (arguments->bad || !needle->size || needle->size > MAX_NEEDLE) return STATUS_BAD_REQUEST;
  if (!needle->is_regex) return 0;

  int options = REG_EXTENDED | (needle->ignore_case ? REG_ICASE : 0);
  bool utf8 = is_utf8(needle->text, needle->size);
  use_utf8(true);
  needle->has_utf8 = utf8 && regcomp(&needle->as_utf8, needle->text, options) == 0;
  use_utf8(false);
  needle->has_bytes = regcomp(&needle->as_bytes, *needle->legacy ? needle->legacy : needle->text, options) == 0;
  return (utf8 ? needle->has_utf8 : needle->has_bytes) ? 0 : STATUS_BAD_PATTERN;
}

void needle_free(struct needle *needle) {
  if (needle->has_utf8) regfree(&needle->as_utf8);
  if (needle->has_bytes) regfree(&needle->as_bytes);
}

bool needle_scans_blocks(const struct needle *needle) { return !needle->is_regex && !*needle->legacy; }

static int lower(char byte) { return byte >= 'A' && byte <= 'Z' ? byte | CASE_BIT : byte; }

static bool starts_with(const char *bytes, const char *literal, bool ignore_case) {
  for (; *literal; bytes++, literal++)
    if (ignore_case ? lower(*bytes) != lower(*literal) : *bytes != *literal) return false;
  return true;
}

/* Compares in full only where both the first and the last byte fit. */
static const char *find_literal(const char *bytes, size_t size, const char *literal, bool ignore_case) {
  size_t length = strlen(literal);
  if (size < length) return NULL;
  unsigned char fold = ignore_case ? CASE_BIT : 0;
  unsigned char first = (unsigned char)literal[0] | fold, last = (unsigned char)literal[length - 1] | fold;
  for (size_t at = 0, places = size - length + 1; at < places; at += LANES) {
    if (places - at >= LANES && !any_lane((lanes)((load_lanes(bytes + at) | fold) == first) &
                                          (lanes)((load_lanes(bytes + at + length - 1) | fold) == last)))
      continue;
    for (size_t place = at; place < smaller(at + LANES, places); place++)
      if (starts_with(bytes + place, literal, ignore_case)) return bytes + place;
  }
  return NULL;
}

static const char *find_regex(const struct needle *needle, char *bytes, size_t size, int flags) {
  bool utf8 = needle->has_utf8 && is_utf8(bytes, size);
  if (!utf8 && !needle->has_bytes) return NULL;
  use_utf8(utf8);
  char after = bytes[size];
  bytes[size] = 0;
  regmatch_t hit;
  int missed = regexec(utf8 ? &needle->as_utf8 : &needle->as_bytes, bytes, 1, &hit, flags);
  bytes[size] = after;
  return missed ? NULL : bytes + hit.rm_so;
}

const char *needle_find(const struct needle *needle, char *bytes, size_t size, int flags) {
  if (needle->is_regex) return find_regex(needle, bytes, size, flags);
  const char *hit = find_literal(bytes, size, needle->text, needle->ignore_case);
  if (hit || !*needle->legacy) return hit;
  hit = find_literal(bytes, size, needle->legacy, needle->ignore_case);
  return hit && !is_utf8(bytes, size) ? hit : NULL;
}
