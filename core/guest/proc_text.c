#include "proc_text.h"

#include <stdlib.h>
#include <string.h>

enum { PARENT = 0, SESSION = 2, THREADS = 16, FIELDS }; /* counted from the one after the state */

bool parse_process_stat(const char *text, struct process_stat *stat) {
  char *at = strrchr(text, ')'); /* the name before it may hold anything */
  if (!at || strlen(at) < 4) return false;
  char state = at[2];
  at += 3;
  long fields[FIELDS];
  for (size_t i = 0; i < FIELDS; i++)
    fields[i] = strtol(at, &at, 10);
  /* A process whose first thread has left shows as a zombie while the others run. */
  *stat = (struct process_stat){
      .parent = (pid_t)fields[PARENT], .session = (pid_t)fields[SESSION], .dead = state == 'Z' && fields[THREADS] <= 1};
  return true;
}

long parse_newest_pid(const char *text) {
  const char *field = strrchr(text, ' ');
  return field ? strtol(field, NULL, 10) : 0;
}
