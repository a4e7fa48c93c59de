// The physical floor for a message between two cores: one cache line each way, no library.
// Prints the one-way time in microseconds.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WARMUP = 10000, TRIPS = 50000 };

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

int main(void) {
  atomic_long *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  atomic_long *ping = page, *pong = page + 64;
  pid_t parent = getpid();
  int child = fork() == 0;
  if (child && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)) return 1; // an orphan would spin for ever

  // Each takes one of the first two CPUs that it may use.
  cpu_set_t cpu;
  sched_getaffinity(0, sizeof cpu, &cpu);
  for (int i = 0, seen = 0; i < CPU_SETSIZE; i++)
    if (CPU_ISSET(i, &cpu) && seen++ != child) CPU_CLR(i, &cpu);
  sched_setaffinity(0, sizeof cpu, &cpu);

  double start = 0;
  for (long i = 1; i <= WARMUP + TRIPS; i++) {
    if (i == WARMUP + 1) start = now();
    if (!child) atomic_store_explicit(ping, i, memory_order_release);
    while (atomic_load_explicit(child ? ping : pong, memory_order_acquire) != i) {}
    if (child) atomic_store_explicit(pong, i, memory_order_release);
  }
  if (!child) printf("%.4f\n", (now() - start) / TRIPS / 2 * 1e6), wait(NULL);
}
