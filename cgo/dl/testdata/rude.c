// A library that takes over signals when it is loaded, as libfabric and UCX do.
#include <signal.h>
#include <unistd.h>

static char stack[1 << 16];

static void leave(int number) { _exit(number); }

__attribute__((constructor)) static void take_over(void) {
	sigset_t blocked;
	signal(SIGSEGV, leave);
	signal(SIGTERM, leave);
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
}

int answer = 42;
