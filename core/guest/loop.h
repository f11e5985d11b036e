/* The guest's one wait. Each round, every part says afresh what it waits for; then loop_wait sleeps. */
#ifndef GUEST_LOOP_H
#define GUEST_LOOP_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)

/* Microseconds on the monotonic clock. */
uint64_t now(void);

void loop_watch(int fd, short events);
void loop_wake_at(uint64_t time);
/* Asks for another round at once. */
void loop_again(void);
void loop_wait(void);
/* Whether the last wait found `fd` ready. */
bool loop_ready(int fd);

/* Closes `*fd` if it is open, and marks it closed. */
void close_fd(int *fd);

#endif
