/* The kernel's out-of-memory killer: steering it to commands, and noticing when it strikes. */
#ifndef GUEST_MEMORY_H
#define GUEST_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* Call while still dumpable: afterwards /proc/self belongs to root. */
void memory_open(void);
/* While on, children inherit the highest score, and so are killed before the guest. */
void memory_expose_children(bool on);
/* False where the container shows no count of kills, as under gVisor. */
bool memory_counts_kills(void);
/* Kills in this container that no command has owned up to yet. */
uint64_t memory_unclaimed_kills(void);
/* Puts one kill down to a command, so that others running beside it are not blamed. */
void memory_claim_kill(void);

#endif
