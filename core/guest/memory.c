#include "memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int score = -1, events = -1;
static char own_score[16];
static uint64_t claimed;
static bool counted; /* at the last look */

void memory_open(void) {
  score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
  if (score >= 0 && pread(score, own_score, sizeof own_score - 1, 0) <= 0) own_score[0] = '0';
  events = open("/sys/fs/cgroup/memory.events", O_RDONLY | O_CLOEXEC);
  if (events < 0) events = open("/sys/fs/cgroup/memory/memory.oom_control", O_RDONLY | O_CLOEXEC);
}

void memory_expose_children(bool on) {
  const char *value = on ? "1000" : own_score;
  if (score >= 0 && pwrite(score, value, strlen(value), 0) < 0) score = -1;
}

/* -1 when there is no count. */
static int64_t count_kills(void) {
  static const char key[] = "\noom_kill ";
  char text[256] = "";
  if (events < 0 || pread(events, text, sizeof text - 1, 0) < 0) return -1;
  const char *line = strstr(text, key);
  return line ? strtoll(line + sizeof key - 1, NULL, 10) : -1;
}

bool memory_counts_kills(void) { return counted; }

uint64_t memory_unclaimed_kills(void) {
  int64_t kills = count_kills();
  counted = kills >= 0;
  return counted ? (uint64_t)kills - claimed : 0;
}

void memory_claim_kill(void) { claimed++; }
