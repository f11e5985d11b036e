/* The addresses of this host. */
#include "core.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>

bool moonpit_address_text(const struct sockaddr *address, char *text) {
  if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return false;
  const struct sockaddr_in *v4 = (const void *)address;
  const struct sockaddr_in6 *v6 = (const void *)address;
  const void *bytes = address->sa_family == AF_INET ? (const void *)&v4->sin_addr : &v6->sin6_addr;
  return inet_ntop(address->sa_family, bytes, text, INET6_ADDRSTRLEN);
}

static int list_interfaces(lua_State *L) {
  char text[INET6_ADDRSTRLEN];
  luaL_Buffer lines;
  const struct ifaddrs *each = lua_touserdata(L, 1);
  luaL_buffinit(L, &lines);
  for (; each; each = each->ifa_next) {
    if (!moonpit_address_text(each->ifa_addr, text)) continue;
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

void moonpit_add_interfaces(lua_State *L) {
  static const luaL_Reg functions[] = {{"own_addresses", core_own_addresses}, {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
}
