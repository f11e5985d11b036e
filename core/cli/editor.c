/* Line editing with libedit. Lua supplies each byte, so the loop goes on turning while the user types. */
#include "terminal.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#define EDITOR "moonpit.editor"

enum { HISTORY_SIZE = 1000 };
enum { PROMPT = 2, NEXT_BYTE, COMPLETE }; /* the arguments of read */

struct editor {
  EditLine *line;
  History *history;
  lua_State *L;        /* within read */
  const char *prompt;  /* likewise */
  struct termios mode; /* the terminal's, while a line is edited */
};

static volatile sig_atomic_t continued;

/* After Ctrl-Z the shell hands the terminal back in its own mode. A resize wakes the loop, which mends that. */
static void on_continue(int number) {
  (void)number;
  continued = 1;
  (void)raise(SIGWINCH);
}

static struct editor *editor_of(EditLine *line) {
  struct editor *editor;
  el_get(line, EL_CLIENTDATA, &editor);
  return editor;
}

static const char *on_prompt(EditLine *line) {
  struct editor *editor = editor_of(line);
  return editor->L ? editor->prompt : "";
}

static int on_character(EditLine *line, wchar_t *character) {
  lua_State *L = editor_of(line)->L;
  mbstate_t state = {0};
  if (!continued) tcgetattr(STDIN_FILENO, &editor_of(line)->mode);
  for (;;) {
    (void)fflush(stdout);
    lua_pushvalue(L, NEXT_BYTE);
    bool given = lua_pcall(L, 0, 1, 0) == LUA_OK && lua_isinteger(L, -1);
    char byte = (char)lua_tointeger(L, -1);
    lua_pop(L, 1);
    errno = EIO;
    if (!given) return -1;
    size_t size = mbrtowc(character, &byte, 1, &state);
    if (size <= 1) return 1;
    if (size == (size_t)-1) state = (mbstate_t){0};
  }
}

/* Runs protected, since a raise must not jump over libedit. */
static int ask_completion(lua_State *L) {
  const LineInfo *typed = lua_touserdata(L, 2);
  lua_settop(L, 1);
  lua_pushlstring(L, typed->buffer, (size_t)(typed->cursor - typed->buffer));
  lua_call(L, 1, 2);
  return 2;
}

static unsigned char on_tab(EditLine *line, int key) {
  (void)key;
  lua_State *L = editor_of(line)->L;
  int top = lua_gettop(L);
  unsigned char outcome = CC_ERROR;
  lua_pushcfunction(L, ask_completion);
  lua_pushvalue(L, COMPLETE);
  lua_pushlightuserdata(L, (void *)el_line(line));
  if (lua_pcall(L, 2, 2, 0) == LUA_OK) {
    if (lua_type(L, -2) == LUA_TSTRING && el_insertstr(line, lua_tostring(L, -2)) == 0) outcome = CC_REFRESH;
    if (lua_type(L, -1) == LUA_TSTRING && printf("\n%s", lua_tostring(L, -1)) > 0) outcome = CC_REDISPLAY;
  }
  lua_settop(L, top);
  return outcome;
}

static int editor_release(lua_State *L) {
  struct editor *editor = luaL_checkudata(L, 1, EDITOR);
  if (editor->line) el_end(editor->line);
  if (editor->history) history_end(editor->history);
  *editor = (struct editor){0};
  return 0;
}

static struct editor *check_editor(lua_State *L) {
  struct editor *editor = luaL_checkudata(L, 1, EDITOR);
  luaL_argcheck(L, editor->line, 1, "the editor is closed");
  return editor;
}

static int terminal_editor(lua_State *L) {
  const char *history_file = luaL_optstring(L, 1, NULL);
  struct editor *editor = moonpit_new_object(L, EDITOR, sizeof *editor);
  const char *locale = setlocale(LC_CTYPE, "");
  if (!locale || strcmp(locale, "C") == 0) (void)setlocale(LC_CTYPE, "C.UTF-8"); /* or it would drop all but ASCII */
  editor->history = history_init();
  editor->line = editor->history ? el_init("moonpit", stdin, stdout, stderr) : NULL;
  if (!editor->line) return moonpit_fail_errno(L, ENOMEM);
  HistEvent event;
  history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
  history(editor->history, &event, H_SETUNIQUE, 1);
  if (history_file) history(editor->history, &event, H_LOAD, history_file);

  EditLine *line = editor->line;
  el_set(line, EL_CLIENTDATA, editor);
  el_set(line, EL_EDITOR, "emacs");
  el_set(line, EL_HIST, history, editor->history);
  el_set(line, EL_PROMPT, on_prompt);
  el_wset(line, EL_GETCFN, on_character);
  el_set(line, EL_ADDFN, "complete", "Complete the word", on_tab);
  const char *const keys[][2] = {{"^I", "complete"},
                                 {"^R", "em-inc-search-prev"},
                                 {"^W", "ed-delete-prev-word"},
                                 {"\033[3~", "ed-delete-next-char"}};
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
    el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
  el_source(line, NULL);
  sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue, .sa_flags = SA_RESTART}, NULL);
  return 1;
}

static int editor_read(lua_State *L) {
  struct editor *editor = check_editor(L);
  editor->prompt = luaL_checkstring(L, PROMPT);
  luaL_checktype(L, NEXT_BYTE, LUA_TFUNCTION);
  luaL_checktype(L, COMPLETE, LUA_TFUNCTION);
  editor->L = L;
  continued = 0;
  el_resize(editor->line);
  int size;
  const char *text = el_gets(editor->line, &size);
  editor->L = NULL;
  if (text)
    lua_pushstring(L, text);
  else
    el_reset(editor->line);
  return text != NULL;
}

static int editor_remember(lua_State *L) {
  struct editor *editor = check_editor(L);
  HistEvent event;
  history(editor->history, &event, H_ENTER, luaL_checkstring(L, 2));
  if (lua_isstring(L, 3)) history(editor->history, &event, H_SAVE, lua_tostring(L, 3));
  return 0;
}

static int editor_resize(lua_State *L) {
  struct editor *editor = check_editor(L);
  el_resize(editor->line);
  if (!continued || !editor->L) return 0;
  tcsetattr(STDIN_FILENO, TCSADRAIN, &editor->mode);
  continued = 0;
  el_set(editor->line, EL_REFRESH);
  return 0;
}

void moonpit_add_editor(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"read", editor_read}, {"remember", editor_remember}, {"resize", editor_resize}, {NULL, NULL}};
  moonpit_define_type(L, EDITOR, methods, editor_release);
  luaL_setfuncs(L, (const luaL_Reg[]){{"editor", terminal_editor}, {NULL, NULL}}, 0);
}
