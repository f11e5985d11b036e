/* The regular files under a root that match some patterns: what glob lists and what search reads. */
#ifndef GUEST_FINDER_H
#define GUEST_FINDER_H

#include "patterns.h"
#include "walker.h"

struct finder {
  struct walker walker;     /* at the file that was found */
  struct patterns patterns; /* with none, every file matches */
  char *root;               /* with links resolved */
  char link[PATH_MAX];      /* the whole path of the file that was found, if it is a link */
  bool incomplete;          /* something could not be read */
};

enum find_step { FOUND_FILE, FOUND_NOTHING_YET, FOUND_ALL };

int finder_open(struct finder *finder, const char *root);
/* Looks at one entry, so that the caller can stop between any two. */
enum find_step finder_next(struct finder *finder);
void finder_close(struct finder *finder);

#endif
