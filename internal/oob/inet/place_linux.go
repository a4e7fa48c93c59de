package inet

import (
	"crypto/sha256"
	"os"
)

// ownStackID identifies this boot and network namespace. Processes without /proc all seem to be in one
// place, and the handshake tells them apart.
func ownStackID() stackID {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	sum := sha256.Sum256(append(boot, namespace...))
	return stackID(sum[:])
}
