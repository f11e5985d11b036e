/* A keeper is the subreaper of one command: whatever the command starts stays below it. */
#ifndef GUEST_KEEPER_H
#define GUEST_KEEPER_H

#include <stdbool.h>
#include <sys/types.h>

enum { SCRIPT_FD = 3 };

struct launch {
  char **argv, **environment; /* the environment adds to the container's */
  const char *cwd;
  int streams[4]; /* stdin, stdout, stderr, and a script or -1 */
  bool terminal;  /* stdin is one, and becomes the command's own */
};

/* What a keeper tells the guest, through a pipe. */
struct report {
  enum { REPORT_PID, REPORT_FAILURE, REPORT_EXIT } kind;
  int value; /* the pid, an errno, or a wait status */
  int outcome;
};

/* Runs in a fork of the guest. */
_Noreturn void keeper_main(const struct launch *launch, int reports, pid_t guest);

#endif
