// Adds up the CPU time that threads spend under CPython's lock. It is loaded with LD_PRELOAD.
//
// CPython signals one condition variable as it takes the lock, and another as it lets go.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

static int (*real_signal)(pthread_cond_t *);
static pthread_cond_t *taking, *dropping;
static __thread pthread_cond_t *last;
static __thread double since, own;
static double total;  // The lock itself guards this.

static double thread_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void settle(void) {
  double now = thread_time();
  if (since) own += now - since, total += now - since;
  since = now;
}

int pthread_cond_signal(pthread_cond_t *condition) {
  // On x86-64, the symbol with no version is an older one of another layout.
  if (!real_signal) real_signal = dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2");
  if (!real_signal) real_signal = dlsym(RTLD_NEXT, "pthread_cond_signal");
  last = condition;
  if (condition == dropping) settle(), since = 0;
  int status = real_signal(condition);
  if (condition == taking) since = thread_time();
  return status;
}

// Call this through ctypes.CDLL, which has just let go of the lock.
void learn_dropping(void) { dropping = last; }
// Then call this, and the rest, through ctypes.PyDLL, which keeps it.
void learn_taking(void) { taking = last, since = thread_time(); }

double all_threads(void) { return settle(), total; }
double this_thread(void) { return settle(), own; }
