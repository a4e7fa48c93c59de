#include "textflag.h"

// func PrefetchForWrite(base unsafe.Pointer, mask, from, to uint64)
TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-32
	MOVQ from+16(FP), BX

line:
	MOVQ BX, AX
	ANDQ mask+8(FP), AX
	ADDQ base+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, BX
	CMPQ BX, to+24(FP)
	JNE  line
	RET

// func PrefetchLine(address uintptr)
TEXT ·PrefetchLine(SB), NOSPLIT, $0-8
	MOVQ address+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
