#include "family.h"

#include "wire.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FREEZE_PASSES = 16 };

struct person {
  pid_t pid, parent, session;
  bool dead, member;
};

static bool look_up(pid_t pid, struct person *person) {
  char text[512];
  (void)snprintf(text, sizeof text, "/proc/%d/stat", pid);
  int fd = open(text, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  ssize_t size = read(fd, text, sizeof text - 1);
  close(fd);
  if (size <= 0) return false;
  text[size] = 0;
  char *at = strrchr(text, ')'); /* the name before it may hold anything */
  if (!at || strlen(at) < 4) return false;
  char state = at[2];
  at += 3;
  long fields[17]; /* parent, group, session, ..., threads */
  for (size_t i = 0; i < 17; i++)
    fields[i] = strtol(at, &at, 10);
  /* A process whose first thread has left shows as a zombie while the others run. */
  *person = (struct person){
      .pid = pid, .parent = (pid_t)fields[0], .session = (pid_t)fields[2], .dead = state == 'Z' && fields[16] <= 1};
  return true;
}

pid_t parent_of(pid_t pid) {
  struct person person;
  return look_up(pid, &person) ? person.parent : -1;
}

/* Everyone in the container, by rising pid. */
static struct person *census(size_t *count) {
  struct buffer people = {0};
  DIR *folder = opendir("/proc");
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    struct person person;
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid > 0 && look_up(pid, &person)) put_bytes(&people, &person, sizeof person);
  }
  if (folder) closedir(folder);
  *count = buffer_size(&people) / sizeof(struct person);
  return (struct person *)(void *)people.bytes;
}

static int by_pid(const void *a, const void *b) {
  return ((const struct person *)a)->pid - ((const struct person *)b)->pid;
}

static bool belongs(const struct person *person, struct family family, const struct person *people, size_t count) {
  if (family.ancestor && person->parent == family.ancestor) return true;
  if (family.session && person->session == family.session) return true;
  const struct person *parent = bsearch(&(struct person){.pid = person->parent}, people, count, sizeof *people, by_pid);
  return parent && parent->member;
}

size_t family_signal(struct family family, int signal) {
  size_t count, signalled = 0;
  struct person *people = census(&count);
  for (bool grew = true; grew;) { /* pids wrap, so a child can come before its parent */
    grew = false;
    for (size_t i = 0; i < count; i++)
      if (!people[i].member && belongs(&people[i], family, people, count)) people[i].member = grew = true;
  }
  for (size_t i = 0; i < count; i++) {
    const struct person *person = &people[i];
    if (!person->member || person->dead || (family.is_spared && family.is_spared(person->pid))) continue;
    if (kill(person->pid, signal) == 0) signalled++;
  }
  free(people);
  return signalled;
}

size_t family_kill(struct family family) {
  /* Each kill would free a slot for the next fork. A stopped process keeps its slot, so stop them all first. */
  size_t stopped = 0;
  for (int pass = 0; pass < MAX_FREEZE_PASSES; pass++) {
    size_t found = family_signal(family, SIGSTOP);
    if (found == stopped) break;
    stopped = found;
  }
  return stopped ? family_signal(family, SIGKILL) : 0;
}
