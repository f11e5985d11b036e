/*
 * A minimal tool host: each line of stdin is a shell command, run in one sandbox. It needs no Lua file.
 *
 *   cc tool_host.c -o tool_host $(pkg-config --cflags --libs moonpit lua5.4)
 *   echo 'uname -a' | ./tool_host IMAGE
 */
#include <lauxlib.h>
#include <lualib.h>
#include <moonpit.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static const char SET_UP[] = "local moonpit = require 'moonpit'\n"
                             "local box = assert(moonpit.managed(assert(moonpit.connect()), { image = ... }))\n"
                             "return function(command)\n"
                             "  local result = box:execute(command, { timeout = 30 })\n"
                             "  return result.output, result.exit_code\n"
                             "end";

/* Leaves the tool on the stack, or an error. */
static bool open_tool(lua_State *L, const char *image) {
  if (luaL_loadstring(L, SET_UP) != LUA_OK) return false;
  lua_pushstring(L, image);
  return lua_pcall(L, 1, 1, 0) == LUA_OK;
}

static bool call_tool(lua_State *L, const char *command) {
  lua_pushvalue(L, -1);
  lua_pushstring(L, command);
  if (lua_pcall(L, 1, 2, 0) != LUA_OK) return false;
  size_t size;
  const char *output = lua_tolstring(L, -2, &size);
  fwrite(output, 1, size, stdout);
  printf("[exit %d]\n", (int)lua_tointeger(L, -1));
  fflush(stdout);
  lua_pop(L, 2);
  return true;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: tool_host IMAGE\n", stderr);
    return 2;
  }
  lua_State *L = luaL_newstate();
  if (!L || moonpit_register(L) != LUA_OK) return 1;
  luaL_openlibs(L);

  bool ok = open_tool(L, argv[1]);
  char *line = NULL;
  for (size_t capacity = 0; ok && getline(&line, &capacity, stdin) > 0;)
    ok = call_tool(L, line);
  if (!ok) fprintf(stderr, "tool_host: %s\n", luaL_tolstring(L, -1, NULL));
  free(line);
  lua_close(L); /* the container goes with the state */
  return !ok;
}
