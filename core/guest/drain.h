/* Reads and drops what background jobs write after their command has returned, so they neither block nor break. */
#ifndef GUEST_DRAIN_H
#define GUEST_DRAIN_H

#include <sys/types.h>

/* Takes over `*fd` until its last writer is gone. */
void drain_adopt(int *fd);
void drain_advance(void);
/* One read of up to `most` bytes, into memory that the next call reuses. */
ssize_t drain_read(int fd, size_t most, const char **bytes);

#endif
