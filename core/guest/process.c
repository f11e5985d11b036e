#include "process.h"

#include "family.h"
#include "loop.h"
#include "memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TERM_GRACE (2 * SECOND)
#define KILL_GRACE (2 * SECOND) /* past this, what SIGKILL has not ended is stuck in the kernel */
#define RECHECK (10 * MILLISECOND)

static struct process *processes;

static struct family family_of(const struct process *process) {
  return (struct family){.ancestor = process->keeper, .session = process->pid};
}

struct process *process_start(const struct launch *launch, uint64_t timeout) {
  int reports[2];
  if (pipe2(reports, O_CLOEXEC | O_NONBLOCK) < 0) return NULL;
  uint64_t started = now(), kills_before = memory_unclaimed_kills();
  pid_t guest = getpid();
  memory_expose_children(true);
  pid_t keeper = fork();
  if (keeper == 0) keeper_main(launch, reports[1], guest);
  int error = errno;
  memory_expose_children(false);
  close(reports[1]);
  if (keeper < 0) {
    close(reports[0]);
    errno = error;
    return NULL;
  }
  struct process *process = allocate(sizeof *process);
  *process = (struct process){.next = processes,
                              .keeper = keeper,
                              .reports = reports[0],
                              .started = started,
                              .deadline = timeout ? started + timeout : UINT64_MAX,
                              .kills_before = kills_before};
  processes = process;
  loop_watch(process->reports, POLLIN);
  loop_wake_at(process->deadline);
  return process;
}

static void read_reports(struct process *process) {
  struct report reports[4];
  ssize_t size = read(process->reports, reports, sizeof reports);
  if (size == 0) close_fd(&process->reports);
  for (ssize_t i = 0; i < size / (ssize_t)sizeof *reports; i++) {
    struct report report = reports[i];
    if (report.kind == REPORT_PID) process->pid = report.value;
    if (report.kind == REPORT_EXIT) process->status = report.value;
    if (report.kind == REPORT_FAILURE) {
      process->outcome = (enum run_outcome)report.outcome;
      process->error = report.value;
    }
    process->exited |= report.kind != REPORT_PID;
  }
}

static void kill_tree(struct process *process) {
  process->phase = KILLING;
  process->deadline = now() + KILL_GRACE;
  family_kill(family_of(process));
}

void process_kill(struct process *process) {
  if (!process->ended)
    kill_tree(process);
  else if (process->keeper)
    family_kill((struct family){.ancestor = process->keeper});
  loop_again();
}

void process_release(struct process *process) {
  process->released = true;
  if (!process->ended)
    kill_tree(process);
  else if (process->holds_jobs && process->keeper)
    kill(process->keeper, SIGKILL);
  process->holds_jobs = false;
  loop_again();
}

static void end(struct process *process) {
  process->ended = true;
  process->duration = now() - process->started;
  if (!process->exited) process->status = SIGKILL;
  if (memory_unclaimed_kills() > process->kills_before) {
    process->ending |= ENDED_BY_OOM;
    bool killed = process->status == SIGKILL || process->status == (128 + SIGKILL) << 8;
    if (killed && process->phase == RUNNING) memory_claim_kill();
  }
  if (!memory_counts_kills()) process->ending |= ENDED_OOM_UNKNOWN;
  /* Background jobs pass to the guest and live on. */
  if (process->keeper && !process->holds_jobs) kill(process->keeper, SIGKILL);
  close_fd(&process->reports);
}

static void pass_deadline(struct process *process) {
  if (process->phase == KILLING) {
    end(process);
  } else if (process->phase == TERMINATING) {
    kill_tree(process);
  } else {
    process->phase = TERMINATING;
    process->ending |= ENDED_BY_TIMEOUT;
    process->deadline = now() + TERM_GRACE;
    family_signal(family_of(process), SIGTERM);
    family_signal(family_of(process), SIGCONT);
  }
}

/* A keeper leaves by itself when its tree is empty. Without one, only a search can tell. */
static bool tree_is_gone(const struct process *process) {
  if (process->phase == KILLING) family_kill(family_of(process));
  if (process->keeper) return false;
  return !(process->ending & ENDED_UNKEPT) || (process->exited && family_signal(family_of(process), 0) == 0);
}

static void supervise(struct process *process) {
  if (loop_ready(process->reports)) read_reports(process);
  bool never_ran = !process->keeper && !process->pid && process->reports < 0;
  if (never_ran || (process->phase == RUNNING ? process->exited : tree_is_gone(process))) {
    end(process);
    return;
  }
  if (now() >= process->deadline) pass_deadline(process);
  if (process->ended) return;
  loop_watch(process->reports, POLLIN);
  loop_wake_at(process->phase == RUNNING ? process->deadline : now() + RECHECK);
}

static void child_changed(pid_t pid, int status) {
  for (struct process *process = processes; process; process = process->next) {
    if (process->ended) {
      if (pid == process->keeper && !WIFSTOPPED(status)) process->keeper = 0;
      continue;
    }
    if (process->reports >= 0 && (pid == process->keeper || !process->pid)) read_reports(process);
    if (pid == process->keeper && WIFSTOPPED(status)) {
      kill(pid, SIGCONT);
    } else if (pid == process->keeper) {
      process->keeper = 0;
      if (WIFSIGNALED(status)) process->ending |= ENDED_UNKEPT;
    } else if (pid == process->pid && !WIFSTOPPED(status)) { /* it outlived its keeper */
      process->exited = true;
      process->status = status;
      process->ending |= ENDED_UNKEPT;
    }
  }
}

bool processes_supervise(void) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0)
    child_changed(pid, status);
  for (struct process **link = &processes; *link;) {
    struct process *process = *link;
    if (!process->ended) supervise(process);
    if (process->ended && process->released && !process->keeper) { /* a dying keeper is still known as one */
      *link = process->next;
      free(process);
    } else {
      link = &process->next;
    }
  }
  return pid == 0;
}

bool is_keeper(pid_t pid) {
  for (const struct process *process = processes; process; process = process->next)
    if (process->keeper == pid) return true;
  return false;
}

void process_put_ending(struct buffer *buffer, const struct process *process) {
  put_number(buffer, process->outcome, 1);
  put_number(buffer, (uint64_t)process->error, 4);
  put_number(buffer, WIFEXITED(process->status) ? WEXITSTATUS(process->status) : 0, 1);
  put_number(buffer, WIFSIGNALED(process->status) ? WTERMSIG(process->status) : 0, 1);
  put_number(buffer, process->ending, 1);
  put_number(buffer, process->duration, 8);
}
