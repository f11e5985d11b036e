/* What a WebSocket client needs of C. Debian's libcurl is built without the protocol. */
#include "core.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdint.h>
#include <string.h>

enum { FINAL = 0x80, MASKED = 0x80, TWO_BYTES = 126, EIGHT_BYTES = 127, KEY_SIZE = 4, MAX_HEADER = 10 + KEY_SIZE };

/* The length goes in the fewest bytes that hold it. Returns the header's size so far. */
static size_t put_length(unsigned char *header, size_t length) {
  size_t extra = length < TWO_BYTES ? 0 : length <= UINT16_MAX ? 2 : 8;
  header[1] = MASKED | (extra == 0 ? length : extra == 2 ? TWO_BYTES : EIGHT_BYTES);
  for (size_t i = 0; i < extra; i++)
    header[2 + i] = (unsigned char)((uint64_t)length >> (8 * (extra - 1 - i)));
  return 2 + extra;
}

static void mask(unsigned char *bytes, size_t size, const unsigned char *key) {
  uint64_t wide_key, word;
  memcpy(&wide_key, key, KEY_SIZE);
  memcpy((char *)&wide_key + KEY_SIZE, key, KEY_SIZE);
  size_t at = 0;
  for (; at + sizeof word <= size; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    word ^= wide_key;
    memcpy(bytes + at, &word, sizeof word);
  }
  for (; at < size; at++)
    bytes[at] ^= key[at % KEY_SIZE];
}

/* The list at index 2 keeps the string alive. */
static const char *part_at(lua_State *L, lua_Integer index, size_t *size) {
  luaL_argcheck(L, lua_rawgeti(L, 2, index) == LUA_TSTRING, 2, "a part is not a string");
  const char *bytes = lua_tolstring(L, -1, size);
  lua_pop(L, 1);
  return bytes;
}

static int core_websocket_frame(lua_State *L) {
  lua_Integer opcode = luaL_checkinteger(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_Integer count = (lua_Integer)lua_rawlen(L, 2);
  size_t length = 0, size;
  for (lua_Integer i = 1; i <= count; i++) {
    part_at(L, i, &size);
    length += size;
  }
  luaL_Buffer buffer;
  unsigned char *frame = (unsigned char *)luaL_buffinitsize(L, &buffer, MAX_HEADER + length);
  frame[0] = FINAL | (opcode & 0x0F);
  unsigned char *key = frame + put_length(frame, length), *end = key + KEY_SIZE;
  if (RAND_bytes(key, KEY_SIZE) != 1) return luaL_error(L, "the system has no random bytes");
  for (lua_Integer i = 1; i <= count; i++) {
    const char *part = part_at(L, i, &size);
    memcpy(end, part, size);
    end += size;
  }
  mask(key + KEY_SIZE, length, key);
  luaL_pushresultsize(&buffer, (size_t)(end - frame));
  return 1;
}

static int core_sha1(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned digest_size = 0;
  if (!EVP_Digest(bytes, size, digest, &digest_size, EVP_sha1(), NULL)) return luaL_error(L, "cannot compute SHA-1");
  lua_pushlstring(L, (const char *)digest, digest_size);
  return 1;
}

void moonpit_add_websocket(lua_State *L) {
  static const luaL_Reg functions[] = {{"websocket_frame", core_websocket_frame}, {"sha1", core_sha1}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
