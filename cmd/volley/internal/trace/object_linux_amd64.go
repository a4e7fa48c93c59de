package trace

import _ "embed"

//go:embed bpf_x86_bpfel.o
var _BpfBytes []byte
