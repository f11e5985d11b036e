/* Reads the texts that the kernel shows under /proc. A process chooses its own name in them. */
#ifndef GUEST_PROC_TEXT_H
#define GUEST_PROC_TEXT_H

#include <stdbool.h>
#include <sys/types.h>

struct process_stat {
  pid_t parent, session;
  bool dead;
};

/* From /proc/PID/stat. */
bool parse_process_stat(const char *text, struct process_stat *stat);
/* From /proc/loadavg; 0 when it names none. */
long parse_newest_pid(const char *text);

#endif
