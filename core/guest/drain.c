#include "drain.h"

#include "loop.h"
#include "wire.h"

#include <errno.h>
#include <unistd.h>

static int *pipes;
static size_t count;

ssize_t drain_read(int fd, size_t most, const char **bytes) {
  static char scratch[64 << 10];
  *bytes = scratch;
  return read(fd, scratch, smaller(most, sizeof scratch));
}

static bool still_open(int fd) {
  const char *dropped;
  ssize_t size = drain_read(fd, SIZE_MAX, &dropped);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

void drain_adopt(int *fd) {
  if (*fd < 0) return;
  pipes = reallocate(pipes, (count + 1) * sizeof *pipes);
  pipes[count++] = *fd;
  *fd = -1;
}

void drain_advance(void) {
  for (size_t i = 0; i < count;) {
    if (loop_ready(pipes[i]) && !still_open(pipes[i])) {
      close(pipes[i]);
      pipes[i] = pipes[--count];
    } else {
      loop_watch(pipes[i++], POLLIN);
    }
  }
}
