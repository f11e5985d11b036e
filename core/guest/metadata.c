/* STAT, MKDIR, SYMLINK, ATTRIBUTES, RENAME, OWNER and IDENTITY: each is done by the time it has started. */
#include "operations.h"
#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int succeed(struct job *job) {
  job_result(job);
  return job_finish(job);
}

static int stat_start(struct job *job, struct reader *arguments) {
  const char *path = get_text(arguments);
  bool follow = get_number(arguments, 1);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  struct stat info;
  if (fstatat(AT_FDCWD, path, &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) return errno;
  char link[PATH_MAX];
  ssize_t link_size = S_ISLNK(info.st_mode) ? readlink(path, link, sizeof link) : 0;
  if (link_size < 0) return errno;
  struct buffer *result = job_result(job);
  put_stat(result, &info);
  put_string(result, link, (size_t)link_size);
  return job_finish(job);
}

static int mkdir_start(struct job *job, struct reader *arguments) {
  const char *path = get_text(arguments);
  mode_t mode = (mode_t)get_number(arguments, 4);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  int status = mkdir(path, mode) < 0 ? errno : 0;
  if (status == ENOENT && !(status = make_parents(path))) status = mkdir(path, mode) < 0 ? errno : 0;
  struct stat info;
  if (status && (status != EEXIST || stat(path, &info) < 0 || !S_ISDIR(info.st_mode))) return status;
  put_number(job_result(job), status == 0, 1);
  return job_finish(job);
}

static int symlink_start(struct job *job, struct reader *arguments) {
  const char *path = get_text(arguments);
  const char *target = get_text(arguments);
  struct timespec time = get_time(arguments);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  if (symlink(target, path) < 0 && (errno != EEXIST || unlink(path) < 0 || symlink(target, path) < 0)) return errno;
  (void)utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
  return succeed(job);
}

static int attributes_start(struct job *job, struct reader *arguments) {
  const char *path = get_text(arguments);
  mode_t mode = (mode_t)get_number(arguments, 4);
  struct timespec time = get_time(arguments);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  if (chmod(path, mode) < 0 || utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0) < 0) return errno;
  return succeed(job);
}

static int rename_start(struct job *job, struct reader *arguments) {
  const char *from = get_text(arguments);
  const char *to = get_text(arguments);
  bool overwrite = get_number(arguments, 1);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  struct stat info;
  if (lstat(from, &info) < 0) return errno;
  if (!overwrite && lstat(to, &info) == 0) return EEXIST;
  int status = rename(from, to) < 0 ? errno : 0;
  if (status == ENOENT && !(status = make_parents(to))) status = rename(from, to) < 0 ? errno : 0;
  return status ? status : succeed(job);
}

static int owner_start(struct job *job, struct reader *arguments) {
  const char *path = get_text(arguments);
  uid_t uid = (uid_t)get_number(arguments, 4);
  gid_t gid = (gid_t)get_number(arguments, 4);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  struct stat info;
  if (lstat(path, &info) < 0 || lchown(path, uid, gid) < 0) return errno;
  bool cleared = S_ISREG(info.st_mode) && (info.st_mode & (S_ISUID | S_ISGID));
  return cleared && chmod(path, info.st_mode & 07777) < 0 ? errno : succeed(job);
}

/* musl has no header for capget. */
static int identity_start(struct job *job, struct reader *arguments) {
  if (arguments->at != arguments->end) return STATUS_BAD_REQUEST;
  enum { CAPABILITY_VERSION_3 = 0x20080522 };
  uint32_t version_and_pid[2] = {CAPABILITY_VERSION_3, 0}, sets[6] = {0};
  if (syscall(SYS_capget, version_and_pid, sets) < 0) return errno;
  struct buffer *result = job_result(job);
  put_number(result, geteuid(), 4);
  put_number(result, getegid(), 4);
  put_number(result, sets[0], 4);
  return job_finish(job);
}

const struct operation stat_operation = {.size = sizeof(struct job), .start = stat_start};
const struct operation mkdir_operation = {.size = sizeof(struct job), .start = mkdir_start};
const struct operation symlink_operation = {.size = sizeof(struct job), .start = symlink_start};
const struct operation attributes_operation = {.size = sizeof(struct job), .start = attributes_start};
const struct operation rename_operation = {.size = sizeof(struct job), .start = rename_start};
const struct operation owner_operation = {.size = sizeof(struct job), .start = owner_start};
const struct operation identity_operation = {.size = sizeof(struct job), .start = identity_start};
