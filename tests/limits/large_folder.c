/* Opens a folder of ARGV[1] entries with the guest's walker. Real files would take minutes, so readdir invents them. */
#include "guest/walker.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long left;

/* The compiler is told to put this in the place of readdir. */
struct dirent *invent_entry(DIR *folder) {
  static struct dirent entry = {.d_type = DT_REG, .d_name = "a"};
  (void)folder;
  return left-- > 0 ? &entry : NULL;
}

int main(int count, char **arguments) {
  static struct walker walker;
  if (count != 2) return 2;
  left = strtol(arguments[1], NULL, 10);
  printf("%s: %s\n", arguments[1], strerror(walker_open_in(&walker, AT_FDCWD, ".")));
  walker_close(&walker);
  return 0;
}
