//go:build ofi && linux

package fabrics

import "os"

func init() {
	Built = append(Built, Of("ofi")...)

	// By default RxM fills 70 MB for each endpoint over TCP, and the suites make hundreds.
	_ = os.Setenv("FI_OFI_RXM_MSG_RX_SIZE", "128") // the name is sound
	_ = os.Setenv("FI_UNIVERSE_SIZE", "16")        // or its queues are too long for soft-RoCE
}
