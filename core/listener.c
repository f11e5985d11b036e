/* TCP listeners on the host. They take addresses only: a name would need a look-up, which blocks. */
#include "core.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

union address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

static void switch_on(int fd, int level, int option) { setsockopt(fd, level, option, &(int){1}, sizeof(int)); }

static int core_listen(lua_State *L) {
  const char *text = moonpit_check_text(L, 1);
  lua_Integer port = luaL_checkinteger(L, 2);
  luaL_argcheck(L, port >= 0 && port <= UINT16_MAX, 2, "not a port");
  union address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
  bool is_v6 = inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1;
  if (!is_v6) {
    address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    luaL_argcheck(L, inet_pton(AF_INET, text, &address.v4.sin_addr) == 1, 1, "not an address");
  }
  socklen_t size = is_v6 ? sizeof address.v6 : sizeof address.v4;

  int *fd = moonpit_new_descriptor(L);
  *fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (*fd < 0) return moonpit_fail_errno(L, errno);
  switch_on(*fd, SOL_SOCKET, SO_REUSEADDR);
  if (is_v6) switch_on(*fd, IPPROTO_IPV6, IPV6_V6ONLY); /* or :: would open IPv4 too, unasked */
  if (bind(*fd, &address.any, size) < 0 || listen(*fd, SOMAXCONN) < 0 || getsockname(*fd, &address.any, &size) < 0) {
    int error = errno;
    luaL_callmeta(L, -1, "__close");
    return moonpit_fail_errno(L, error);
  }
  lua_pushinteger(L, ntohs(is_v6 ? address.v6.sin6_port : address.v4.sin_port));
  return 2;
}

static int core_accept(lua_State *L) {
  int listener = moonpit_check_descriptor(L, 1);
  int *fd = moonpit_new_descriptor(L);
  *fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (*fd < 0 && errno != EAGAIN && errno != ECONNABORTED) return moonpit_fail_errno(L, errno);
  if (*fd < 0) {
    lua_pushboolean(L, false);
  } else {
    switch_on(*fd, IPPROTO_TCP, TCP_NODELAY);
    switch_on(*fd, SOL_SOCKET, SO_KEEPALIVE); /* a client that vanished would hold its place for ever */
  }
  return 1;
}

void moonpit_add_listener(lua_State *L) {
  static const luaL_Reg functions[] = {{"listen", core_listen}, {"accept", core_accept}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
