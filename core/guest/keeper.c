#include "keeper.h"

#include "family.h"
#include "protocol.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CLOSE_RANGE = 436 }; /* the same on every architecture, and newer than some C libraries */

static void tell(int reports, struct report report) {
  if (write(reports, &report, sizeof report) < 0) return; /* the guest no longer listens */
}

static _Noreturn void fail(int reports, enum run_outcome outcome) {
  tell(reports, (struct report){.kind = REPORT_FAILURE, .value = errno, .outcome = (int)outcome});
  _exit(127);
}

/* Runs on the keeper's memory until exec: system calls only. */
static _Noreturn void become_command(const struct launch *launch, int reports) {
  setsid(); /* first, so that whoever knows the pid can signal its group */
  tell(reports, (struct report){.kind = REPORT_PID, .value = getpid()});
  umask(022);
  for (int fd = 0; fd <= SCRIPT_FD; fd++)
    if (launch->streams[fd] >= 0) dup2(launch->streams[fd], fd);
  if (launch->terminal) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  if (chdir(launch->cwd) < 0) fail(reports, CANNOT_ENTER);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  execvp(launch->argv[0], launch->argv);
  fail(reports, CANNOT_EXECUTE);
}

static pid_t start_command(const struct launch *launch, int reports) {
  pid_t pid = vfork();                           /* NOLINT: half the cost of fork, and the keeper only waits */
  if (pid == 0) become_command(launch, reports); /* NOLINT */
  return pid;
}

/* A keeper that held the guest's pipes would keep other commands from seeing their end. */
static void close_all_but_stdin(void) {
  if (syscall(CLOSE_RANGE, 1, ~0U, 0) == 0) return;
  DIR *folder = opendir("/proc/self/fd");
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    int fd = (int)strtol(entry->d_name, NULL, 10);
    if (fd > 0 && fd != dirfd(folder)) close(fd);
  }
  if (folder) closedir(folder);
}

/* Reaps what has ended, and says whether anything is left. */
static bool reap(pid_t command, int reports) {
  for (;;) {
    siginfo_t child = {0};
    /* Report before reaping: if the keeper is killed in between, the guest inherits the status. */
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0) return false;
    if (child.si_pid == 0) return true;
    int status = child.si_code == CLD_EXITED ? child.si_status << 8 : child.si_status;
    if (child.si_pid == command) tell(reports, (struct report){.kind = REPORT_EXIT, .value = status});
    waitpid(child.si_pid, NULL, 0);
  }
}

_Noreturn void keeper_main(const struct launch *launch, int reports, pid_t guest) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  for (char **variable = launch->environment; *variable; variable++)
    putenv(*variable);
  pid_t command = start_command(launch, reports);
  if (command < 0) fail(reports, CANNOT_FORK);
  dup2(reports, STDIN_FILENO);
  close_all_but_stdin();

  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  while (reap(command, STDIN_FILENO)) {
    if (getppid() != guest) family_kill((struct family){.ancestor = getpid()}); /* no one can hear of it now */
    sigwaitinfo(&child_signal, NULL);
  }
  _exit(0);
}
