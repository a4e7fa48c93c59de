package inet

import (
	"crypto/sha256"

	"golang.org/x/sys/unix"
)

// here identifies this boot.
func here() place {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	sum := sha256.Sum256([]byte(boot))
	return place(sum[:])
}
