/* libFuzzer over the Lua target that MOONPIT_FUZZ names. The Lua lines that it reaches count as coverage. */
#include "moonpit.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNTERS = 1 << 16 };

__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTERS];
static lua_State *state;
static size_t previous;

static void on_line(lua_State *L, lua_Debug *frame) {
  lua_getinfo(L, "S", frame);
  size_t place = frame->srclen * 7919 + (size_t)frame->linedefined * 131 + (size_t)frame->currentline;
  counters[(place ^ previous) % COUNTERS]++;
  previous = place * 31;
}

static void require_success(int status) {
  if (status == LUA_OK) return;
  (void)fprintf(stderr, "%s\n", luaL_tolstring(state, -1, NULL));
  abort();
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  (void)argc, (void)argv;
  state = luaL_newstate();
  luaL_openlibs(state);
  require_success(moonpit_register(state));
  require_success(luaL_dofile(state, getenv("MOONPIT_FUZZ")));
  lua_getfield(state, -1, "run");
  lua_sethook(state, on_line, LUA_MASKLINE, 0);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  previous = 0;
  lua_pushvalue(state, -1);
  lua_pushlstring(state, (const char *)data, size);
  require_success(lua_pcall(state, 1, 0, 0));
  return 0;
}
