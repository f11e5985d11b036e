/* WALK: a folder's entries, or a whole tree's with their contents. REMOVE: a whole tree, deleted. */
#include "confine.h"
#include "loop.h"
#include "operations.h"
#include "paths.h"
#include "patterns.h"
#include "walker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 16 << 10 }; /* of entries in one item, which saves the host the work of a frame for each */

struct walk {
  struct job job;
  struct walker walker;
  struct patterns excluded;
  struct buffer batch;
  uint64_t flags, wanted;
  int fd;        /* of the file being sent */
  uint64_t left; /* of the size that its entry gave */
};

static int walk_start(struct job *job, struct reader *arguments) {
  struct walk *walk = (struct walk *)job;
  walk->fd = -1;
  const char *root = get_text(arguments);
  walk->flags = get_number(arguments, 1);
  walk->wanted = get_number(arguments, 8);
  patterns_read(&walk->excluded, arguments, false);
  return arguments->bad ? STATUS_BAD_REQUEST : walker_open(&walk->walker, root, false);
}

static void send_batch(struct walk *walk) {
  if (!buffer_size(&walk->batch)) return;
  job_send_bytes(&walk->job, FRAME_ITEM, buffer_data(&walk->batch), buffer_size(&walk->batch));
  buffer_consume(&walk->batch, buffer_size(&walk->batch));
}

/* An entry that cannot be read is sent with the reason. One that has vanished is not sent. */
static void send_entry(struct walk *walk) {
  struct walker *walker = &walk->walker;
  struct stat info = {.st_mode = DTTOIF(walker->type)};
  int status;
  if (walker->type == DT_REG && (walk->flags & WALK_CONTENTS))
    status = open_regular(walker->folder, walker->name, &walk->fd, &info);
  else
    status = fstatat(walker->folder, walker->name, &info, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;

  char link[PATH_MAX];
  ssize_t link_size = S_ISLNK(info.st_mode) ? readlinkat(walker->folder, walker->name, link, sizeof link) : 0;
  if (link_size < 0) status = errno;
  if (!status && S_ISDIR(info.st_mode) && (walk->flags & WALK_RECURSIVE)) status = walker_enter(walker);
  if (status == ENOENT) return;

  struct buffer *item = &walk->batch;
  put_number(item, (uint64_t)status, 4);
  put_string(item, walker->path, strlen(walker->path));
  put_stat(item, &info);
  put_string(item, link, link_size < 0 ? 0 : (size_t)link_size);
  if ((walk->flags & WALK_CONTENTS) || buffer_size(item) >= BATCH) send_batch(walk);
  walk->left = (uint64_t)info.st_size;
  walk->wanted--;
}

static int send_content(struct walk *walk) {
  ssize_t size = walk->left ? job_send_from(&walk->job, FRAME_DATA, walk->fd, walk->left, NULL) : 0;
  if (size < 0) return errno;
  walk->left -= (size_t)size;
  if (!size || !walk->left) close_fd(&walk->fd);
  return 0;
}

static int walk_advance(struct job *job) {
  struct walk *walk = (struct walk *)job;
  while (job_may_continue(job)) {
    if (walk->fd >= 0) {
      int status = send_content(walk);
      if (status) return status;
      continue;
    }
    enum walk_step step = walker_next(&walk->walker);
    if (step == WALK_LEFT_FOLDER || (step == WALK_ENTRY && patterns_match(&walk->excluded, walk->walker.path)))
      continue;
    if (step == WALK_DONE || !walk->wanted) {
      send_batch(walk);
      put_number(job_result(job), step != WALK_DONE, 1);
      return job_finish(job);
    }
    send_entry(walk);
  }
  return 0;
}

static void walk_release(struct job *job) {
  struct walk *walk = (struct walk *)job;
  close_fd(&walk->fd);
  walker_close(&walk->walker);
  patterns_free(&walk->excluded);
  buffer_free(&walk->batch);
}

const struct operation walk_operation = {
    .size = sizeof(struct walk), .start = walk_start, .advance = walk_advance, .release = walk_release};

struct removal {
  struct job job;
  struct walker walker;
  struct spot root;
  uint64_t removed;
};

static int finish_removal(struct removal *removal) {
  put_number(job_result(&removal->job), removal->removed + 1, 8);
  return job_finish(&removal->job);
}

static int remove_start(struct job *job, struct reader *arguments) {
  struct removal *removal = (struct removal *)job;
  const char *path = get_text(arguments);
  if (arguments->bad) return STATUS_BAD_REQUEST;
  struct spot *root = &removal->root;
  int status = spot_open(root, path, SPOT_REPLACE);
  if (status) return status;
  struct stat info;
  if (fstatat(root->folder, root->name, &info, AT_SYMLINK_NOFOLLOW) < 0) return errno;
  if (unlinkat(root->folder, root->name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0) return finish_removal(removal);
  return S_ISDIR(info.st_mode) ? walker_open_in(&removal->walker, root->folder, root->name) : errno;
}

static int remove_entry(struct removal *removal, enum walk_step step) {
  struct walker *walker = &removal->walker;
  bool folder = walker->type == DT_DIR;
  if (unlinkat(walker->folder, walker->name, folder ? AT_REMOVEDIR : 0) == 0) {
    removal->removed++;
    return 0;
  }
  if (errno == ENOENT) return 0;
  return folder && step == WALK_ENTRY && errno != EBUSY ? walker_enter(walker) : errno;
}

static int remove_advance(struct job *job) {
  struct removal *removal = (struct removal *)job;
  while (job_may_continue(job)) {
    enum walk_step step = walker_next(&removal->walker);
    if (step == WALK_DONE)
      return unlinkat(removal->root.folder, removal->root.name, AT_REMOVEDIR) < 0 ? errno : finish_removal(removal);
    int status = remove_entry(removal, step);
    if (status) return status;
  }
  return 0;
}

static void remove_release(struct job *job) {
  struct removal *removal = (struct removal *)job;
  walker_close(&removal->walker);
  spot_close(&removal->root);
}

const struct operation remove_operation = {
    .size = sizeof(struct removal), .start = remove_start, .advance = remove_advance, .release = remove_release};
