/* process SOURCE: runs the source, and checks that its process is as before, at each check() and at the end. */
#include "state.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 256 };

static char *at_start;
static int inherited[MOST_DESCRIPTORS];

static char *describe_process(void) {
  char *text, folder[4096];
  size_t size;
  FILE *out = open_memstream(&text, &size);
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    fprintf(out, "%lx %d ", (unsigned long)action.sa_handler, sigismember(&blocked, number));
  }
  mode_t mask = umask(0);
  umask(mask);
  struct stat tasks; /* a folder has a link for each folder in it, so this counts threads */
  EXPECT(stat("/proc/self/task", &tasks) == 0);
  fprintf(out, "%o %ld %s ", mask, (long)tasks.st_nlink, getcwd(folder, sizeof folder));
  fprintf(out, "%s %p ", setlocale(LC_ALL, NULL), (void *)uselocale((locale_t)0));
  for (char **variable = environ; *variable; variable++)
    fputs(*variable, out);
  fclose(out);
  return text;
}

/* Returns how many descriptors the library holds. */
static int check_process(void) {
  char *now = describe_process();
  EXPECT(strcmp(now, at_start) == 0);
  free(now);
  EXPECT(waitpid(-1, NULL, WNOHANG) < 0);
  int count = 0;
  for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
    int flags = fcntl(fd, F_GETFD);
    if (flags < 0 || inherited[fd]) continue;
    EXPECT(flags & FD_CLOEXEC);
    count++;
  }
  return count;
}

static int check(lua_State *L) {
  lua_pushinteger(L, check_process());
  return 1;
}

int main(int argc, char **argv) {
  EXPECT(setlocale(LC_ALL, ""));
  signal(SIGPIPE, SIG_DFL); /* one would end this host */
  umask(027);
  for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
    inherited[fd] = fcntl(fd, F_GETFD) >= 0;
  at_start = describe_process();

  lua_State *L = without_files(luaL_newstate());
  EXPECT(moonpit_register(L) == LUA_OK);
  lua_register(L, "check", check);
  run(L, argv[argc - 1]);
  lua_close(L);
  EXPECT(check_process() == 0);
  return 0;
}
