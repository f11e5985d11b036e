/* The addresses of a name and of this host, as lines of text. Nothing here waits. */
#include "core.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LOOK_UPS = 128, MAX_ANSWER = 2048 };

/* Its thread owns it, so that a caller who gives up need not wait, as it would for libcurl's resolver. */
struct look_up {
  int answer;
  char name[];
};

static atomic_int look_ups;

static bool to_text(const struct sockaddr *address, char text[INET6_ADDRSTRLEN]) {
  if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return false;
  const struct sockaddr_in *v4 = (const void *)address;
  const struct sockaddr_in6 *v6 = (const void *)address;
  const void *bytes = address->sa_family == AF_INET ? (const void *)&v4->sin_addr : &v6->sin6_addr;
  return inet_ntop(address->sa_family, bytes, text, INET6_ADDRSTRLEN);
}

/* The answer is a line for each address, or "!" and the reason. It fits the socket's buffer. */
static void *answer_look_up(void *context) {
  struct look_up *look_up = context;
  struct addrinfo *found = NULL;
  char answer[MAX_ANSWER] = "", text[INET6_ADDRSTRLEN];
  int problem = getaddrinfo(look_up->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
  if (problem) (void)snprintf(answer, sizeof answer, "!%s", gai_strerror(problem));
  size_t size = strlen(answer);
  for (const struct addrinfo *each = found; each && size + sizeof text < sizeof answer; each = each->ai_next)
    if (to_text(each->ai_addr, text)) size += (size_t)snprintf(answer + size, sizeof answer - size, "%s\n", text);
  if (found) freeaddrinfo(found);
  send(look_up->answer, answer, size, MSG_NOSIGNAL);
  close(look_up->answer);
  free(look_up);
  look_ups--;
  return NULL;
}

/* A thread may outlive the Lua state, whose end would unload the code under it. */
static void stay_loaded(void) {
  Dl_info module;
  void *handle = dladdr(&look_ups, &module) ? dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) : NULL;
  if (handle) dlclose(handle);
}

/* Gives 0 or an error number. The thread takes none of the host's signals. */
static int start_look_up(const char *name, int answer) {
  stay_loaded();
  size_t size = strlen(name) + 1;
  struct look_up *look_up = malloc(sizeof *look_up + size);
  if (!look_up) return ENOMEM;
  look_up->answer = answer;
  memcpy(look_up->name, name, size);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int error = ++look_ups > MAX_LOOK_UPS ? EAGAIN : pthread_create(&thread, NULL, answer_look_up, look_up);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!error) {
    pthread_detach(thread);
    return 0;
  }
  look_ups--;
  free(look_up);
  return error;
}

static int core_look_up(lua_State *L) {
  const char *name = moonpit_check_text(L, 1);
  int *ours = moonpit_new_descriptor(L), pair[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) return moonpit_fail_errno(L, errno);
  int error = start_look_up(name, pair[1]);
  if (!error) {
    *ours = pair[0];
    return 1;
  }
  close(pair[0]);
  close(pair[1]);
  return moonpit_fail_errno(L, error);
}

static int list_interfaces(lua_State *L) {
  char text[INET6_ADDRSTRLEN];
  luaL_Buffer lines;
  const struct ifaddrs *each = lua_touserdata(L, 1);
  luaL_buffinit(L, &lines);
  for (; each; each = each->ifa_next) {
    if (!to_text(each->ifa_addr, text)) continue;
    luaL_addstring(&lines, text);
    luaL_addchar(&lines, '\n');
  }
  luaL_pushresult(&lines);
  return 1;
}

static int core_own_addresses(lua_State *L) {
  struct ifaddrs *interfaces;
  if (getifaddrs(&interfaces) < 0) return moonpit_fail_errno(L, errno);
  lua_pushcfunction(L, list_interfaces);
  lua_pushlightuserdata(L, interfaces);
  int status = lua_pcall(L, 1, 1, 0);
  freeifaddrs(interfaces);
  return status == LUA_OK ? 1 : lua_error(L);
}

void moonpit_add_addresses(lua_State *L) {
  static const luaL_Reg functions[] = {{"look_up", core_look_up}, {"own_addresses", core_own_addresses}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
