/* threads SOURCE: runs the source in several states at once, each with its own THREAD and a common meet(). */
#include "state.h"

#include <pthread.h>

enum { THREADS = 4 };

static pthread_barrier_t barrier;
static const char *source;

static int meet(lua_State *L) {
  (void)L;
  pthread_barrier_wait(&barrier);
  return 0;
}

static void *work(void *number) {
  lua_State *L = without_files(luaL_newstate());
  EXPECT(moonpit_register(L) == LUA_OK);
  lua_register(L, "meet", meet);
  lua_pushinteger(L, *(int *)number);
  lua_setglobal(L, "THREAD");
  run(L, source);
  lua_close(L);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  int numbers[THREADS];
  source = argv[argc - 1];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) {
    numbers[i] = i + 1;
    EXPECT(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  return 0;
}
