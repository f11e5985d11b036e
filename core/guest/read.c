/* READ: a file's bytes. LINES: a window of its text, and how many lines it has. */
#include "loop.h"
#include "operations.h"
#include "paths.h"
#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct read {
  struct job job;
  int fd;
  uint64_t limit, sent, hash;
  bool hashing;
};

static int read_start(struct job *job, struct reader *arguments) {
  struct read *file = (struct read *)job;
  file->fd = -1;
  const char *path = get_text(arguments);
  file->limit = get_number(arguments, 8);
  file->hashing = get_number(arguments, 1);
  file->hash = HASH_START;
  if (arguments->bad) return STATUS_BAD_REQUEST;
  struct stat info;
  int status = open_regular(AT_FDCWD, path, &file->fd, &info);
  return !status && (uint64_t)info.st_size > file->limit ? EFBIG : status;
}

static int read_advance(struct job *job) {
  struct read *file = (struct read *)job;
  while (job_may_continue(job)) {
    const char *bytes;
    ssize_t size = job_send_from(job, FRAME_DATA, file->fd, smaller(file->limit - file->sent, MAX_PAYLOAD) + 1, &bytes);
    if (size < 0) return errno;
    if (size == 0) {
      put_number(job_result(job), file->hash, 8);
      return job_finish(job);
    }
    file->sent += (size_t)size;
    if (file->sent > file->limit) return EFBIG;
    if (file->hashing) file->hash = hash_bytes(file->hash, bytes, (size_t)size);
  }
  return 0;
}

static void read_release(struct job *job) { close_fd(&((struct read *)job)->fd); }

const struct operation read_operation = {
    .size = sizeof(struct read), .start = read_start, .advance = read_advance, .release = read_release};

struct lines {
  struct job job;
  struct text text;
  uint64_t skip_lines, skip_bytes, send_lines, send_bytes; /* what is left of each */
  uint64_t line_ends;
  bool mid_line;
};

static int lines_start(struct job *job, struct reader *arguments) {
  struct lines *page = (struct lines *)job;
  page->text.fd = -1;
  const char *path = get_text(arguments);
  page->skip_lines = get_number(arguments, 8);
  page->skip_bytes = get_number(arguments, 8);
  page->send_lines = get_number(arguments, 8);
  page->send_bytes = get_number(arguments, 8);
  return arguments->bad ? STATUS_BAD_REQUEST : text_open(&page->text, AT_FDCWD, path);
}

/* Passes up to `*count` line ends, taking them off the count. */
static const char *pass_lines(const char *at, const char *end, uint64_t *count) {
  for (; *count; --*count) {
    const char *line_end = memchr(at, '\n', (size_t)(end - at));
    if (!line_end) return end;
    at = line_end + 1;
  }
  return at;
}

static void send_window(struct lines *page, const char *at, const char *end) {
  at = pass_lines(at, end, &page->skip_lines);
  for (; page->skip_bytes && at < end; page->skip_bytes--) {
    if (*at == '\n')
      page->skip_bytes = 1; /* a column past the end of its line stops there */
    else
      at++;
  }
  size_t size = smaller((size_t)(pass_lines(at, end, &page->send_lines) - at), page->send_bytes);
  page->send_bytes -= size;
  job_send_bytes(&page->job, FRAME_DATA, at, size);
}

static int lines_advance(struct job *job) {
  static char chunk[MAX_PAYLOAD];
  struct lines *page = (struct lines *)job;
  while (job_may_continue(job)) {
    ssize_t size = text_read(&page->text, chunk, sizeof chunk);
    if (size < 0) return errno;
    if (size > 0) {
      page->line_ends += count_line_ends(chunk, (size_t)size);
      page->mid_line = chunk[size - 1] != '\n';
      if (page->send_lines && page->send_bytes) send_window(page, chunk, chunk + size);
    }
    if (page->text.ended) {
      struct buffer *result = job_result(job);
      put_number(result, page->text.encoding, 1);
      put_number(result, page->line_ends + page->mid_line, 8);
      return job_finish(job);
    }
  }
  return 0;
}

static void lines_release(struct job *job) { close_fd(&((struct lines *)job)->text.fd); }

const struct operation lines_operation = {
    .size = sizeof(struct lines), .start = lines_start, .advance = lines_advance, .release = lines_release};
