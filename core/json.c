/* A JSON string, in ASCII. Lua's patterns are too slow for a file's content. */
#include "core.h"

#include <stdint.h>

enum { SLICE = 4096, LONGEST_ESCAPE = 12, REPLACEMENT = 0xFFFD };

/* Moves past one character. A byte that begins none is U+FFFD by itself. */
static uint32_t take_character(const unsigned char **at, const unsigned char *end) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  uint32_t lead = *(*at)++;
  if (lead < 0x80) return lead;
  int more = 1 + (lead >= 0xE0) + (lead >= 0xF0);
  if (lead < 0xC0 || lead > 0xF4 || end - *at < more) return REPLACEMENT;
  uint32_t code = lead & (0x3FU >> more);
  for (int i = 0; i < more; i++) {
    if (((*at)[i] & 0xC0) != 0x80) return REPLACEMENT;
    code = code << 6 | ((*at)[i] & 0x3FU);
  }
  if (code < least[more] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return REPLACEMENT;
  *at += more;
  return code;
}

static char *put_unit(char *out, uint32_t unit) {
  *out++ = '\\';
  *out++ = 'u';
  for (int shift = 12; shift >= 0; shift -= 4)
    *out++ = "0123456789abcdef"[unit >> shift & 0xF];
  return out;
}

static char *put_escape(char *out, uint32_t code) {
  static const char letters[0x80] = {
      ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
  if (code >= 0x10000) return put_unit(put_unit(out, 0xD800 | (code - 0x10000) >> 10), 0xDC00 | (code & 0x3FF));
  if (code >= sizeof letters || !letters[code]) return put_unit(out, code);
  *out++ = '\\';
  *out++ = letters[code];
  return out;
}

static int core_json_string(lua_State *L) {
  size_t size;
  const unsigned char *at = (const unsigned char *)luaL_checklstring(L, 1, &size), *end = at + size;
  luaL_Buffer buffer;
  luaL_buffinitsize(L, &buffer, size + size / 8 + (size > SLICE ? (size_t)SLICE * LONGEST_ESCAPE : 0));
  luaL_addchar(&buffer, '"');
  while (at < end) {
    const unsigned char *stop = end - at > SLICE ? at + SLICE : end;
    char *start = luaL_prepbuffsize(&buffer, (size_t)(stop - at) * LONGEST_ESCAPE), *out = start;
    while (at < stop) {
      if (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        *out++ = (char)*at++;
      else
        out = put_escape(out, take_character(&at, end));
    }
    luaL_addsize(&buffer, (size_t)(out - start));
  }
  luaL_addchar(&buffer, '"');
  luaL_pushresult(&buffer);
  return 1;
}

void moonpit_add_json(lua_State *L) {
  luaL_setfuncs(L, (const luaL_Reg[]){{"json_string", core_json_string}, {NULL, NULL}}, 0);
}
