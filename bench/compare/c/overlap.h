// The non-blocking collectives, by the method of OSU's osu_iallreduce. ../ranks/overlap.go has the same in Go.
typedef void start_fn(int n, MPI_Request *r);

static void ibarrier(int n, MPI_Request *r) { (void)n, MPI_Ibarrier(MPI_COMM_WORLD, r); }
static void ibcast(int n, MPI_Request *r) { MPI_Ibcast(in, n, MPI_BYTE, 0, MPI_COMM_WORLD, r); }
static void iallreduce(int n, MPI_Request *r) { MPI_Iallreduce(out, in, n / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, r); }
static void ialltoall(int n, MPI_Request *r) { MPI_Ialltoall(out, n, MPI_BYTE, in, n, MPI_BYTE, MPI_COMM_WORLD, r); }

static start_fn *start_operation;
static double work;    // seconds of computing between the start and the wait
static double exposed; // seconds spent in the start and the wait, over all rounds

static void overlapped(int n) {
  MPI_Request r;
  double began = MPI_Wtime(), busy = 0;
  start_operation(n, &r);
  if (work > 0)
    for (double from = MPI_Wtime(); busy < work;) busy = MPI_Wtime() - from;
  MPI_Wait(&r, MPI_STATUS_IGNORE);
  exposed += MPI_Wtime() - began - busy;
  MPI_Barrier(MPI_COMM_WORLD);
}

// exposed_per_round returns this rank's mean time in the start and the wait.
static double exposed_per_round(start_fn *start, int n, double seconds_of_work) {
  start_operation = start, work = seconds_of_work;
  long rounds = rounds_in_budget(overlapped, n);
  exposed = 0;
  timed(overlapped, n, rounds);
  return exposed / rounds;
}

static double mean(double mine) {
  double sum;
  MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sum / size;
}

// waited_at_once is in us.
static double waited_at_once(start_fn *start, int n) { return mean(exposed_per_round(start, n, 0)) * 1e6; }

// overlap is the percentage of that time which as much computing hides.
static double overlap(start_fn *start, int n) {
  double pure = exposed_per_round(start, n, 0);
  double left = mean(exposed_per_round(start, n, pure));
  double hidden = 1 - left / mean(pure);
  return hidden > 0 ? 100 * hidden : 0;
}

static const struct {
  const char *name;
  start_fn *start;
  double (*figure)(start_fn *start, int n);
} NONBLOCKING[] = {
    {"ibarrier", ibarrier, waited_at_once},     {"ibarrier-overlap", ibarrier, overlap},
    {"ibcast", ibcast, waited_at_once},         {"ibcast-overlap", ibcast, overlap},
    {"iallreduce", iallreduce, waited_at_once}, {"iallreduce-overlap", iallreduce, overlap},
    {"ialltoall", ialltoall, waited_at_once},   {"ialltoall-overlap", ialltoall, overlap},
};
