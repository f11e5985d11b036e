/* A Lua function: starved(n, action, ...) calls action as pcall does, with its nth allocation failing. */
#include <lauxlib.h>
#include <stdbool.h>

struct famine {
  lua_Alloc usual;
  void *context;
  lua_Integer allowance, refusals;
};

/* Lua collects and asks again, so one failure takes two refusals. */
static void *allocate(void *context, void *block, size_t old_size, size_t size) {
  struct famine *famine = context;
  bool grows = size > (block ? old_size : 0);
  if (grows && famine->allowance-- <= 0 && famine->refusals < 2) {
    famine->refusals++;
    return NULL;
  }
  return famine->usual(famine->context, block, old_size, size);
}

/* Gives whether an allocation failed, and then what pcall would. */
int starved(lua_State *L) {
  struct famine famine = {.allowance = luaL_checkinteger(L, 1) - 1};
  lua_pushnil(L); /* room for the second result */
  lua_insert(L, 2);
  famine.usual = lua_getallocf(L, &famine.context);
  lua_setallocf(L, allocate, &famine);
  int status = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0);
  lua_setallocf(L, famine.usual, famine.context);
  lua_pushboolean(L, famine.refusals > 0);
  lua_replace(L, 1);
  lua_pushboolean(L, status == LUA_OK);
  lua_replace(L, 2);
  return lua_gettop(L);
}
