/*
 * A lifeline that carries no data, for engines that write all that PID 1 prints into a log. The owner sends a byte and
 * hears one, and from then on the end of stdin is the container's, unless the owner lets go first.
 */
#ifndef GUEST_TETHER_H
#define GUEST_TETHER_H

#include <stdbool.h>

/* Takes stdin and stdout. Call it while still in the container's working directory. */
void tether_open(void);
/* Serves the tether, and says whether the owner has gone or never came. */
bool tether_is_cut(void);

#endif
