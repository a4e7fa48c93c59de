// The peers' side of the comparison: OSU's methods, written against plain MPI.
// Usage: ranks SECONDS TEST:N ...   Prints "TEST:N VALUE" for each case, or with no arguments, the MPI's name.
// N is the message size in bytes, except for match (queue depth) and threads (thread count).
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 64, PAGE = 4096 };
static double budget; // seconds in the timed part of one case
static int rank, size;
static char *out, *in;

// One round of a test. Every rank runs the same number of rounds.
typedef void round_fn(int n);

static void pingpong(int n, int tag, char *o, char *i) {
  if (rank == 0) {
    MPI_Send(o, n, MPI_BYTE, 1, tag, MPI_COMM_WORLD);
    MPI_Recv(i, n, MPI_BYTE, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (rank == 1) {
    MPI_Recv(i, n, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(o, n, MPI_BYTE, 0, tag, MPI_COMM_WORLD);
  }
}

static void latency(int n) { pingpong(n, 1, out, in); }

// echo sends back what it received, so every byte is freshly written and must cross cores.
static void echo(int n) { pingpong(n, 1, in, in); }

static void stream(int n) {
  MPI_Request reqs[WINDOW];
  char ack = 0;
  for (int j = 0; j < WINDOW; j++) {
    if (rank == 0) MPI_Isend(out, n, MPI_BYTE, 1, 2, MPI_COMM_WORLD, &reqs[j]);
    else MPI_Irecv(in, n, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &reqs[j]);
  }
  MPI_Waitall(WINDOW, reqs, MPI_STATUSES_IGNORE);
  if (rank == 0) MPI_Recv(&ack, 1, MPI_BYTE, 1, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  else MPI_Send(&ack, 1, MPI_BYTE, 0, 3, MPI_COMM_WORLD);
}

// match posts n receives with distinct tags, which the sender serves in reverse order.
static void match(int n) {
  MPI_Request *reqs = malloc(n * sizeof *reqs);
  char go = 0;
  if (rank == 1) {
    for (int j = 0; j < n; j++) MPI_Irecv(in + 8 * j, 8, MPI_BYTE, 0, 10 + j, MPI_COMM_WORLD, &reqs[j]);
    MPI_Send(&go, 1, MPI_BYTE, 0, 3, MPI_COMM_WORLD);
    MPI_Waitall(n, reqs, MPI_STATUSES_IGNORE);
  } else {
    MPI_Recv(&go, 1, MPI_BYTE, 1, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int j = n - 1; j >= 0; j--) MPI_Send(out, 8, MPI_BYTE, 1, 10 + j, MPI_COMM_WORLD);
  }
  free(reqs);
}

enum { THREAD_TRIPS = 200 };

static void *thread_pingpong(void *tag) {
  char o[8] = {0}, i[8];
  for (int j = 0; j < THREAD_TRIPS; j++) pingpong(8, (int)(long)tag, o, i);
  return NULL;
}

// threads runs n concurrent ping-pongs per rank, one tag each.
static void threads(int n) {
  pthread_t t[n];
  for (long j = 0; j < n; j++) pthread_create(&t[j], NULL, thread_pingpong, (void *)(10 + j));
  for (int j = 0; j < n; j++) pthread_join(t[j], NULL);
}

static void barrier(int n) { (void)n, MPI_Barrier(MPI_COMM_WORLD); }
static void allreduce(int n) { MPI_Allreduce(out, in, n / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }
static void alltoall(int n) { MPI_Alltoall(out, n, MPI_BYTE, in, n, MPI_BYTE, MPI_COMM_WORLD); }

static double timed(round_fn *round, int n, long rounds) {
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (long i = 0; i < rounds; i++) round(n);
  double mine = MPI_Wtime() - start, slowest;
  MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return slowest;
}

// seconds_per_round warms up while it finds a round count that fills the budget.
static double seconds_per_round(round_fn *round, int n) {
  round(n);
  long rounds = 1;
  double s;
  while ((s = timed(round, n, rounds)) < budget / 5) rounds *= 2;
  rounds = rounds * (budget / s) + 1;
  return timed(round, n, rounds) / rounds;
}

static double measure(const char *test, int n) {
  if (!strcmp(test, "latency")) return seconds_per_round(latency, n) / 2 * 1e6;      // us
  if (!strcmp(test, "echo")) return seconds_per_round(echo, n) / 2 * 1e6;            // us
  if (!strcmp(test, "bw")) return (double)n * WINDOW / seconds_per_round(stream, n) / 1e6; // MB/s
  if (!strcmp(test, "rate")) return WINDOW / seconds_per_round(stream, n) / 1e6;     // M msg/s
  if (!strcmp(test, "match")) return seconds_per_round(match, n) / n * 1e6;          // us per message
  if (!strcmp(test, "threads")) return 2.0 * n * THREAD_TRIPS / seconds_per_round(threads, n) / 1e6; // M msg/s
  if (!strcmp(test, "barrier")) return seconds_per_round(barrier, n) * 1e6;          // us
  if (!strcmp(test, "allreduce")) return seconds_per_round(allreduce, n) * 1e6;      // us
  if (!strcmp(test, "alltoall")) return seconds_per_round(alltoall, n) * 1e6;        // us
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
    out = memset(aligned_alloc(PAGE, bytes), 0, bytes);
    in = memset(aligned_alloc(PAGE, bytes), 0, bytes);
    for (size_t j = 0; j < bytes / 8; j++) ((double *)out)[j] = ((double *)in)[j] = 1;
    double value = measure(test, n);
    if (rank == 0) printf("%s %.6g\n", argv[a], value), fflush(stdout);
    free(out), free(in);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
