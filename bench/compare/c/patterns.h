// One round of each test. Every rank runs the same number of rounds. ../ranks has the same in Go.
enum { WINDOW = 64, FRESH_SPAN = 64 << 20 }; // FRESH_SPAN is more than the caches hold
static int rank, size;
static char *out, *in;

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

// IN_TURN has rank 0 send and then receive, and rank 1 do the opposite.
#define IN_TURN(send, recv) (rank == 0 ? (void)((send), (recv)) : (void)((recv), (send)))

static void put(char *o, int n, int tag) { MPI_Send(o, n, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD); }
static void get(char *i, int n, int tag) { MPI_Recv(i, n, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void acknowledge(void) {
  char ack = 0;
  rank == 0 ? get(&ack, 1, 3) : put(&ack, 1, 3);
}

static void anysource(int n) {
  IN_TURN(put(out, n, 1), MPI_Recv(in, n, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void posted(int n) {
  MPI_Request r;
  MPI_Irecv(in, n, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, &r);
  IN_TURN(put(out, n, 1), MPI_Wait(&r, MPI_STATUS_IGNORE));
}

// get_any_length receives a message whose length it does not know.
static void get_any_length(void) {
  MPI_Message m;
  MPI_Status st;
  int n;
  MPI_Mprobe(1 - rank, 1, MPI_COMM_WORLD, &m, &st);
  MPI_Get_count(&st, MPI_BYTE, &n);
  MPI_Mrecv(in, n, MPI_BYTE, &m, MPI_STATUS_IGNORE);
}

static void probe(int n) { IN_TURN(put(out, n, 1), get_any_length()); }
static void ssend(int n) { IN_TURN(MPI_Ssend(out, n, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD), get(in, n, 1)); }

static int fresh_at;
static char total;

static void put_fresh(int n) {
  for (int j = 0; j < n; j += 64) out[fresh_at + j] = total;
  put(out + fresh_at, n, 1);
}

static void get_fresh(int n) {
  get(in + fresh_at, n, 1);
  char sum = total;
  for (int j = 0; j < n; j += 64) sum += in[fresh_at + j];
  total = sum;
}

// fresh writes every line that it sends and reads every line that it receives, in memory that no cache holds.
static void fresh(int n) {
  fresh_at += n;
  if (fresh_at + n > FRESH_SPAN) fresh_at = 0;
  IN_TURN(put_fresh(n), get_fresh(n));
}

static void swap(int n) {
  MPI_Sendrecv(out, n, MPI_BYTE, 1 - rank, 1, in, n, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void both_ways(int n) {
  MPI_Request reqs[2 * WINDOW];
  for (int j = 0; j < WINDOW; j++) MPI_Irecv(in, n, MPI_BYTE, 1 - rank, 2, MPI_COMM_WORLD, &reqs[j]);
  for (int j = 0; j < WINDOW; j++) MPI_Isend(out, n, MPI_BYTE, 1 - rank, 2, MPI_COMM_WORLD, &reqs[WINDOW + j]);
  MPI_Waitall(2 * WINDOW, reqs, MPI_STATUSES_IGNORE);
}

// flow is a stream of blocking calls.
static void flow(int n) {
  for (int j = 0; j < WINDOW; j++) rank == 0 ? put(out, n, 2) : get(in, n, 2);
  acknowledge();
}

// mixed is a flow of two tags and twelve sizes, of which n is the longest.
static void mixed(int n) {
  for (int j = 0; j < WINDOW; j++) rank == 0 ? put(out, n >> (j * 7 % 12), 2 + j % 2 * 5) : get(in, n, MPI_ANY_TAG);
  acknowledge();
}

// early sends n messages with distinct tags before their receives, which come in reverse order.
static void early(int n) {
  if (rank == 0) {
    MPI_Request *reqs = malloc(n * sizeof *reqs);
    for (int j = 0; j < n; j++) MPI_Isend(out, 8, MPI_BYTE, 1, 10 + j, MPI_COMM_WORLD, &reqs[j]);
    MPI_Waitall(n, reqs, MPI_STATUSES_IGNORE);
    free(reqs);
  } else {
    for (int j = n - 1; j >= 0; j--) get(in, 8, 10 + j);
  }
  acknowledge();
}

static void stream(int n) {
  MPI_Request reqs[WINDOW];
  for (int j = 0; j < WINDOW; j++) {
    if (rank == 0) MPI_Isend(out, n, MPI_BYTE, 1, 2, MPI_COMM_WORLD, &reqs[j]);
    else MPI_Irecv(in, n, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &reqs[j]);
  }
  MPI_Waitall(WINDOW, reqs, MPI_STATUSES_IGNORE);
  acknowledge();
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
static void allgather(int n) { MPI_Allgather(out, n, MPI_BYTE, in, n, MPI_BYTE, MPI_COMM_WORLD); }

// Each rank is the root in turn, so that none can run ahead.
static void bcast(int n) {
  for (int root = 0; root < size; root++) MPI_Bcast(in, n, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void reduce(int n) {
  for (int root = 0; root < size; root++) MPI_Reduce(out, in, n / 8, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
}

// halo does a fixed amount of arithmetic, and then exchanges n bytes with every other rank.
static volatile double computed = 1;

static void halo(int n) {
  MPI_Request reqs[2 * size];
  int count = 0;
  double v = computed;
  for (int j = 0; j < 200000; j++) v = v * 0.999 + 1;
  computed = v;
  for (int r = 0; r < size; r++) {
    if (r == rank) continue;
    MPI_Irecv(in + r * n, n, MPI_BYTE, r, 5, MPI_COMM_WORLD, &reqs[count++]);
    MPI_Isend(out, n, MPI_BYTE, r, 5, MPI_COMM_WORLD, &reqs[count++]);
  }
  MPI_Waitall(count, reqs, MPI_STATUSES_IGNORE);
}
