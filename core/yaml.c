/* libyaml's events. The library is loaded for each parser, so whoever reads no YAML need not have it. */
#include "core.h"

#include <dlfcn.h>
#include <errno.h>
#include <yaml.h>

#define PARSER "moonpit.yaml_parser"

struct parser {
  void *library;
  int (*parse)(yaml_parser_t *, yaml_event_t *);
  void (*delete_event)(yaml_event_t *);
  void (*delete_parser)(yaml_parser_t *);
  bool is_open;
  yaml_parser_t state;
  yaml_event_t event;
};

static int parser_release(lua_State *L) {
  struct parser *parser = luaL_checkudata(L, 1, PARSER);
  if (parser->is_open) {
    parser->delete_event(&parser->event);
    parser->delete_parser(&parser->state);
  }
  if (parser->library) dlclose(parser->library);
  parser->is_open = false;
  parser->library = NULL;
  return 0;
}

static void describe(lua_State *L, const char *type, const yaml_char_t *anchor) {
  moonpit_set_text(L, "type", type);
  moonpit_set_text(L, "anchor", (const char *)anchor);
}

static void push_event(lua_State *L, const yaml_event_t *event) {
  lua_newtable(L);
  moonpit_set_integer(L, "line", (lua_Integer)event->start_mark.line + 1);
  switch (event->type) {
  case YAML_SCALAR_EVENT:
    describe(L, event->data.scalar.plain_implicit ? "plain" : "string", event->data.scalar.anchor);
    lua_pushlstring(L, (const char *)event->data.scalar.value, event->data.scalar.length);
    lua_setfield(L, -2, "value");
    break;
  case YAML_ALIAS_EVENT:
    describe(L, "alias", event->data.alias.anchor);
    break;
  case YAML_SEQUENCE_START_EVENT:
    describe(L, "list", event->data.sequence_start.anchor);
    break;
  case YAML_MAPPING_START_EVENT:
    describe(L, "map", event->data.mapping_start.anchor);
    break;
  default:
    describe(L, "end", NULL);
  }
}

/* libyaml's complaints are fixed phrases, which hold nothing of the source. */
static int parser_next(lua_State *L) {
  struct parser *parser = luaL_checkudata(L, 1, PARSER);
  luaL_argcheck(L, parser->is_open, 1, "the parser is closed");
  const yaml_parser_t *state = &parser->state;
  do {
    parser->delete_event(&parser->event);
    if (parser->parse(&parser->state, &parser->event)) continue;
    if (!state->problem) return moonpit_no_memory(L);
    return moonpit_fail(L, state->problem, state->error == YAML_READER_ERROR ? 0 : (int)state->problem_mark.line + 1);
  } while (parser->event.type == YAML_STREAM_START_EVENT || parser->event.type == YAML_DOCUMENT_START_EVENT);
  push_event(L, &parser->event);
  return 1;
}

static int core_yaml_parser(lua_State *L) {
  size_t size;
  const char *source = luaL_checklstring(L, 1, &size);
  struct parser *parser = moonpit_new_object(L, PARSER, sizeof *parser);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1); /* libyaml reads it in place */

  parser->library = dlopen("libyaml-0.so.2", RTLD_NOW | RTLD_LOCAL);
  void *library = parser->library ? parser->library : RTLD_DEFAULT; /* the program may carry a copy */
  int (*initialize)(yaml_parser_t *) = dlsym(library, "yaml_parser_initialize");
  void (*set_input)(yaml_parser_t *, const unsigned char *, size_t) = dlsym(library, "yaml_parser_set_input_string");
  parser->parse = dlsym(library, "yaml_parser_parse");
  parser->delete_event = dlsym(library, "yaml_event_delete");
  parser->delete_parser = dlsym(library, "yaml_parser_delete");
  if (!initialize || !set_input || !parser->parse || !parser->delete_event || !parser->delete_parser)
    return moonpit_fail_errno(L, ENOENT);
  parser->is_open = initialize(&parser->state);
  if (!parser->is_open) return moonpit_no_memory(L);
  set_input(&parser->state, (const unsigned char *)source, size);
  return 1;
}

void moonpit_add_yaml(lua_State *L) {
  moonpit_define_type(L, PARSER, (const luaL_Reg[]){{"next", parser_next}, {NULL, NULL}}, parser_release);
  luaL_setfuncs(L, (const luaL_Reg[]){{"yaml_parser", core_yaml_parser}, {NULL, NULL}}, 0);
}
