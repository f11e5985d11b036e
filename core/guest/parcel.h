/* A message that carries descriptors, over a unix socket. */
#ifndef GUEST_PARCEL_H
#define GUEST_PARCEL_H

#include <stdbool.h>
#include <stddef.h>

enum { PARCEL_FDS = 4 };

struct parcel {
  char *bytes;
  size_t size;
  int fds[PARCEL_FDS];
  size_t fd_count;
};

/* Never waits. Says whether all of it went. */
bool parcel_send(int socket, const struct parcel *parcel);
/* `size` is the room in `bytes`, and becomes what came. Says whether that was a whole parcel. */
bool parcel_receive(int socket, struct parcel *parcel);

#endif
