#include "command.h"

#include "drain.h"
#include "loop.h"
#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The guest's end does not block; the command's end does. */
static int connect_pipe(int *ours, int *theirs, bool we_write) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return errno;
  *ours = ends[we_write];
  *theirs = ends[!we_write];
  fcntl(*ours, F_SETFL, O_NONBLOCK);
  return 0;
}

static int open_streams(struct command *command, int *streams, uint64_t flags, const char *script) {
  int status = connect_pipe(&command->outputs[0], &streams[STDOUT_FILENO], false);
  if (!status && (flags & RUN_SPLIT)) status = connect_pipe(&command->outputs[1], &streams[STDERR_FILENO], false);
  if (!status && (flags & RUN_STDIN)) status = connect_pipe(&command->input, &streams[STDIN_FILENO], true);
  if (status) return status;
  if (!(flags & RUN_SPLIT)) streams[STDERR_FILENO] = fcntl(streams[STDOUT_FILENO], F_DUPFD_CLOEXEC, 3);
  if (!(flags & RUN_STDIN)) streams[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (streams[STDERR_FILENO] < 0 || streams[STDIN_FILENO] < 0) return errno;
  if (!(flags & RUN_SCRIPT)) return 0;
  streams[SCRIPT_FD] = memfd_create("command", MFD_CLOEXEC);
  return streams[SCRIPT_FD] < 0 ? errno : write_all(streams[SCRIPT_FD], script, strlen(script));
}

int command_start(struct command *command, struct reader *arguments) {
  *command = (struct command){.input = -1, .outputs = {-1, -1}};
  struct launch launch = {.streams = {-1, -1, -1, -1}};
  uint64_t flags = get_number(arguments, 1);
  uint64_t timeout = get_number(arguments, 8);
  launch.cwd = get_text(arguments);
  const char *script = get_text(arguments);
  launch.argv = get_texts(arguments);
  launch.environment = get_texts(arguments);

  int status = arguments->bad || !launch.argv[0] ? STATUS_BAD_REQUEST : 0;
  if (!status) status = open_streams(command, launch.streams, flags, script);
  if (!status && !(command->process = process_start(&launch, timeout))) status = errno;
  for (int fd = 0; fd <= SCRIPT_FD; fd++)
    close_fd(&launch.streams[fd]);
  free(launch.argv);
  free(launch.environment);
  return status;
}

size_t command_feed(struct command *command) {
  size_t waiting = buffer_size(&command->typed), taken = waiting;
  if (waiting && command->input >= 0) {
    ssize_t size = write(command->input, buffer_data(&command->typed), waiting);
    if (size >= 0 || errno == EAGAIN)
      taken = size < 0 ? 0 : (size_t)size;
    else
      close_fd(&command->input); /* it will read no more, so the rest is dropped */
  }
  buffer_consume(&command->typed, taken);
  if (taken < waiting)
    loop_watch(command->input, POLLOUT);
  else if (command->input_ends)
    close_fd(&command->input);
  return taken;
}

void command_release(struct command *command) {
  if (command->process) process_release(command->process);
  close_fd(&command->input);
  drain_adopt(&command->outputs[0]);
  drain_adopt(&command->outputs[1]);
  buffer_free(&command->typed);
}
