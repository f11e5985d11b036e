/* The idle clock. PID 1 keeps it, and the guests of other users tell it when they are in use. */
#ifndef GUEST_IDLE_H
#define GUEST_IDLE_H

#include <stdbool.h>
#include <stdint.h>

/* For PID 1: starts the clock. A timeout of 0 is none. */
void idle_start(uint64_t timeout);
bool idle_is_timed(void);
/* For PID 1, once a round: whether nothing has happened in the container for the whole timeout. */
bool idle_is_over(bool requested, bool busy);
/* For any other guest, once a round. */
void idle_report(bool busy);

#endif
