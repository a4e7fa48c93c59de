package inet

import (
	"crypto/sha256"

	"golang.org/x/sys/unix"
)

// ownStackID identifies this boot.
func ownStackID() stackID {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	sum := sha256.Sum256([]byte(boot))
	return stackID(sum[:])
}
