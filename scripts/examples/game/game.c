/*
 * A 60 Hz game loop. Its Lua script runs the players' programs in sandboxes, and no frame waits for them.
 *
 *   cc game.c -o game $(pkg-config --cflags --libs moonpit lua5.4)
 *   ./game race.lua IMAGE
 */
#include <lauxlib.h>
#include <lualib.h>
#include <moonpit.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

enum { SECOND = 1000000000, FRAME = SECOND / 60 };

static void wait_for_frame(struct timespec *due) {
  due->tv_sec += (due->tv_nsec + FRAME) / SECOND;
  due->tv_nsec = (due->tv_nsec + FRAME) % SECOND;
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, due, NULL);
}

/* The script returns its update function, which says whether the game goes on. */
static int play(lua_State *L) {
  char **argv = lua_touserdata(L, 1);
  luaL_openlibs(L);
  if (moonpit_register(L) != LUA_OK) return luaL_error(L, "not enough memory");
  if (luaL_loadfile(L, argv[1]) != LUA_OK) return lua_error(L);
  lua_pushstring(L, argv[2]);
  lua_call(L, 1, 1);

  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  bool playing = true;
  for (lua_Integer frame = 1; playing; frame++) {
    lua_pushvalue(L, -1);
    lua_pushinteger(L, frame);
    lua_call(L, 1, 1);
    playing = lua_toboolean(L, -1);
    lua_pop(L, 1);
    wait_for_frame(&due);
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: game SCRIPT IMAGE\n", stderr);
    return 2;
  }
  lua_State *L = luaL_newstate();
  if (!L) return 1;
  lua_pushcfunction(L, play);
  lua_pushlightuserdata(L, argv);
  bool failed = lua_pcall(L, 1, 0, 0) != LUA_OK;
  if (failed) fprintf(stderr, "game: %s\n", luaL_tolstring(L, -1, NULL));
  lua_close(L);
  return failed;
}
