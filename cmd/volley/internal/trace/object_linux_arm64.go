package trace

import _ "embed"

//go:embed bpf_arm64_bpfel.o
var _BpfBytes []byte
