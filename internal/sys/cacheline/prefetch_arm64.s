#include "textflag.h"

// func PrefetchForWrite(base unsafe.Pointer, mask, from, to uint64)
TEXT ·PrefetchForWrite(SB), NOSPLIT, $0-32
	MOVD base+0(FP), R0
	MOVD mask+8(FP), R1
	MOVD from+16(FP), R2
	MOVD to+24(FP), R3

line:
	AND  R1, R2, R4
	ADD  R0, R4
	PRFM (R4), PSTL1KEEP
	ADD  $64, R2
	CMP  R2, R3
	BNE  line
	RET

// func PrefetchLine(address uintptr)
TEXT ·PrefetchLine(SB), NOSPLIT, $0-8
	MOVD address+0(FP), R0
	PRFM (R0), PSTL1KEEP
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15 // YIELD takes no time on most cores
	RET
