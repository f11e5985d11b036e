/* What the test hosts share: a state that can load no file, and a way to run source in it. */
#include <lauxlib.h>
#include <lualib.h>
#include <moonpit.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))

__attribute__((noreturn)) static inline void fail(const char *message) {
  fprintf(stderr, "host: %s\n", message);
  exit(1);
}

static inline void run(lua_State *L, const char *source) {
  if (luaL_dostring(L, source)) fail(luaL_tolstring(L, -1, NULL));
}

static inline lua_State *without_files(lua_State *L) {
  EXPECT(L);
  luaL_openlibs(L);
  run(L, "package.path, package.cpath = '', ''");
  return L;
}
