/* One guest serves each user: a later exec hands its stream to the guest that is already there. */
#ifndef GUEST_HANDOFF_H
#define GUEST_HANDOFF_H

#include <stdbool.h>

/* Offers stdin and stdout to a running guest. True once that guest has served them to the end. */
bool handoff_offer(void);
void handoff_listen(void);
void handoff_accept(void);

#endif
