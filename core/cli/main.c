/* The moonpit program: a Lua state with the modules compiled in. moonpit.cli does the rest. */
#include "core.h"
#include "embedded.h"

#include <lualib.h>
#include <stdio.h>

static int load_module(lua_State *L) {
  const struct moonpit_file *module = lua_touserdata(L, lua_upvalueindex(1));
  const char *chunk_name = lua_pushfstring(L, "=%s", module->name);
  if (luaL_loadbufferx(L, (const char *)module->bytes, module->size, chunk_name, "t") != LUA_OK) return lua_error(L);
  lua_pushstring(L, module->name);
  lua_call(L, 1, 1);
  return 1;
}

static void preload(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_moonpit_core);
  lua_setfield(L, -2, "moonpit.core");
  for (const struct moonpit_file *module = moonpit_modules; module->name; module++) {
    lua_pushlightuserdata(L, (void *)module);
    lua_pushcclosure(L, load_module, 1);
    lua_setfield(L, -2, module->name);
  }
  lua_pop(L, 1);
}

static int protected_main(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  preload(L);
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
