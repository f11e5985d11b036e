/* The moonpit program: a Lua state with the modules compiled in. moonpit.cli does the rest. */
#include "moonpit.h"
#include "terminal.h"

#include <lualib.h>
#include <stdio.h>

static int protected_main(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  lua_gc(L, LUA_GCGEN, 0, 0); /* or every few pieces of a transfer pay for marking all the modules */
  luaL_openlibs(L);
  if (moonpit_register(L) != LUA_OK) return luaL_error(L, "not enough memory");
  luaL_requiref(L, "moonpit.terminal", luaopen_moonpit_terminal, false);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "moonpit.cli");
  lua_call(L, 1, 1);
  lua_newtable(L);
  for (int i = 0; argv[i]; i++) {
    lua_pushstring(L, argv[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 1, 1);
  return 1;
}

int main(int argc, char **argv) {
  (void)argc;
  lua_State *L = luaL_newstate();
  if (!L) return 1;
  lua_pushcfunction(L, protected_main);
  lua_pushlightuserdata(L, argv);
  bool ran = lua_pcall(L, 1, 1, 0) == LUA_OK;
  if (!ran) (void)fprintf(stderr, "moonpit: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "internal error");
  int status = ran ? (int)lua_tointeger(L, -1) : 1;
  lua_close(L);
  return status;
}
