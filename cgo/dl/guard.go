//go:build (ofi || ucx) && linux

package dl

/*
#include <signal.h>

typedef struct {
	struct sigaction actions[NSIG];
	stack_t stack;
	sigset_t mask;
} signal_state;

static void save_signals(signal_state *saved) {
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &saved->actions[number]);
	sigaltstack(NULL, &saved->stack);
	pthread_sigmask(SIG_SETMASK, NULL, &saved->mask);
}

static void restore_signals(const signal_state *saved) {
	void (*go_handler)(int) = saved->actions[SIGSEGV].sa_handler;
	sigaltstack(&saved->stack, NULL);
	for (int number = 1; number < NSIG; number++) {
		const struct sigaction *before = &saved->actions[number];
		struct sigaction now;
		if (sigaction(number, NULL, &now) != 0)
			continue; // one of libc's own
		if (now.sa_handler == go_handler && before->sa_handler != go_handler)
			continue; // another goroutine has called signal.Notify
		if (now.sa_handler != before->sa_handler || now.sa_flags != before->sa_flags)
			sigaction(number, before, NULL);
	}
	pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
}
*/
import "C"

import (
	"runtime"
	"sync"
)

// guarding keeps one Guard from saving what a library has installed under another.
var guarding sync.Mutex

// Guard calls f, and then puts back every signal's action, and the thread's alternate stack and
// mask. It is for calls that load plug-ins or start a provider. f must not call Guard or Load.
func Guard(f func()) {
	guarding.Lock()
	defer guarding.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	saved := new(C.signal_state)
	C.save_signals(saved)
	defer C.restore_signals(saved)
	f()
}
