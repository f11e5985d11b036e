#include "loop.h"

#include "wire.h"

#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct pollfd *watched;
static size_t watched_count, watched_capacity;
static bool *ready; /* by descriptor */
static size_t ready_count;
static uint64_t wake_time = UINT64_MAX;

uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000;
}

void loop_watch(int fd, short events) {
  if (fd < 0) return;
  if (watched_count == watched_capacity) {
    watched_capacity = 2 * watched_capacity + 16;
    watched = reallocate(watched, watched_capacity * sizeof *watched);
  }
  watched[watched_count++] = (struct pollfd){.fd = fd, .events = events};
  if ((size_t)fd >= ready_count) {
    size_t count = 2 * (size_t)fd + 16;
    ready = reallocate(ready, count);
    memset(ready + ready_count, 0, count - ready_count);
    ready_count = count;
  }
}

void loop_wake_at(uint64_t time) {
  if (time < wake_time) wake_time = time;
}

void loop_again(void) { wake_time = 0; }

static int timeout_ms(void) {
  if (wake_time == UINT64_MAX) return -1;
  uint64_t time = now();
  return wake_time <= time ? 0 : (int)smaller((wake_time - time) / MILLISECOND + 1, INT_MAX);
}

void loop_wait(void) {
  (void)poll(watched, watched_count, timeout_ms());
  memset(ready, 0, ready_count);
  for (size_t i = 0; i < watched_count; i++)
    if (watched[i].revents) ready[watched[i].fd] = true;
  watched_count = 0;
  wake_time = UINT64_MAX;
}

bool loop_ready(int fd) { return fd >= 0 && (size_t)fd < ready_count && ready[fd]; }

void close_fd(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}
