// The peers' side of the comparison: OSU's methods, written against plain MPI.
// Usage: ranks SECONDS TEST:N ...   Prints "TEST:N VALUE" for each case, or with no arguments, the MPI's name.
// N is the message size in bytes, except for match and early (queue depth) and threads (thread count).
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "patterns.h"

enum { PAGE = 4096 };
static double budget; // seconds in the timed part of one case

typedef void round_fn(int n);

static double timed(round_fn *round, int n, long rounds) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (long i = 0; i < rounds; i++) round(n);
  double mine = MPI_Wtime() - start, slowest;
  MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return slowest;
}

// rounds_in_budget warms up while it finds a round count that fills the budget.
static long rounds_in_budget(round_fn *round, int n) {
  round(n);
  long rounds = 1;
  double s;
  while ((s = timed(round, n, rounds)) < budget / 5) rounds *= 2;
  return rounds * (budget / s) + 1;
}

static double seconds_per_round(round_fn *round, int n) {
  long rounds = rounds_in_budget(round, n);
  return timed(round, n, rounds) / rounds;
}

static double one_way(double s, double n) { return (void)n, s / 2 * 1e6; }                // us
static double whole(double s, double n) { return (void)n, s * 1e6; }                      // us
static double each(double s, double n) { return s / n * 1e6; }                            // us per message
static double messages(double s, double n) { return (void)n, WINDOW / s / 1e6; }          // M msg/s
static double megabytes(double s, double n) { return n * WINDOW / s / 1e6; }              // MB/s
static double round_trips(double s, double n) { return 2 * n * THREAD_TRIPS / s / 1e6; }  // M msg/s

static const struct {
  const char *name;
  round_fn *round;
  double (*figure)(double seconds, double n);
} TESTS[] = {
    {"latency", latency, one_way}, {"echo", echo, one_way}, {"anysource", anysource, one_way}, {"posted", posted, one_way},
    {"probe", probe, one_way}, {"ssend", ssend, one_way}, {"fresh", fresh, one_way}, {"swap", swap, whole},
    {"bw", stream, megabytes}, {"bibw", both_ways, megabytes}, {"rate", stream, messages}, {"flow", flow, messages},
    {"mixed", mixed, messages}, {"match", match, each}, {"early", early, each}, {"threads", threads, round_trips},
    {"barrier", barrier, whole}, {"allreduce", allreduce, whole}, {"alltoall", alltoall, whole},
    {"bcast", bcast, whole}, {"allgather", allgather, whole}, {"reduce", reduce, whole}, {"halo", halo, whole},
};

#include "overlap.h" // it uses the timing above

static double measure(const char *test, int n) {
  for (size_t t = 0; t < sizeof NONBLOCKING / sizeof *NONBLOCKING; t++)
    if (!strcmp(test, NONBLOCKING[t].name)) return NONBLOCKING[t].figure(NONBLOCKING[t].start, n);
  for (size_t t = 0; t < sizeof TESTS / sizeof *TESTS; t++)
    if (!strcmp(test, TESTS[t].name)) return TESTS[t].figure(seconds_per_round(TESTS[t].round, n), n);
  fprintf(stderr, "unknown test %s\n", test);
  return MPI_Abort(MPI_COMM_WORLD, 2);
}

static int print_name(void) {
#if defined(OMPI_MAJOR_VERSION)
  printf("Open MPI %d.%d.%d\n", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
#elif defined(MPICH_VERSION) && !defined(I_MPI_VERSION) && !defined(MVAPICH_VERSION) && !defined(MVAPICH2_VERSION)
  puts("MPICH " MPICH_VERSION);
#else
  puts("MPI");
#endif
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 2) return print_name();
  budget = atof(argv[1]);

  // Peers run in their fastest thread mode unless a case needs threads.
  int level = MPI_THREAD_SINGLE, provided;
  for (int a = 1; a < argc; a++)
    if (!strncmp(argv[a], "threads:", 8)) level = MPI_THREAD_MULTIPLE;
  MPI_Init_thread(&argc, &argv, level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (provided < level) MPI_Abort(MPI_COMM_WORLD, 3);

  for (int a = 2; a < argc; a++) {
    char test[32];
    int n;
    if (sscanf(argv[a], "%31[^:]:%d", test, &n) != 2) MPI_Abort(MPI_COMM_WORLD, 2);
    size_t bytes = ((size_t)n * (size > 8 ? size : 8) / PAGE + 1) * PAGE;
    if (!strcmp(test, "fresh")) bytes = FRESH_SPAN;
    out = memset(aligned_alloc(PAGE, bytes), 0, bytes);
    in = memset(aligned_alloc(PAGE, bytes), 0, bytes);
    for (size_t j = 0; j < bytes / 8; j++) ((double *)out)[j] = ((double *)in)[j] = 1;
    if (!strcmp(test, "once")) { // the whole job is timed from outside
      alltoall(n);
    } else {
      double value = measure(test, n);
      if (rank == 0) printf("%s %.6g\n", argv[a], value), fflush(stdout);
    }
    free(out), free(in);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
