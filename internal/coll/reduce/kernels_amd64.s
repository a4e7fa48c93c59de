#include "go_asm.h"
#include "textflag.h"

// func run(kernel uintptr, acc, in *byte, size int)
TEXT ·run(SB), NOSPLIT, $0-32
	MOVQ kernel+0(FP), AX
	MOVQ acc+8(FP), DI
	MOVQ in+16(FP), SI
	MOVQ size+24(FP), CX
	JMP  AX

// A step sets Y0 = Y0 op Y1, and may use Y2 and Y3.

#define INT(OP) OP Y1, Y0, Y0

// Comparison 3 gives all ones where either operand is a NaN.
#define FLOAT(OP, CMP) \
	OP   Y1, Y0, Y0;     \
	CMP  $3, Y0, Y0, Y2; \
	VPOR Y2, Y0, Y0

// The minimum or maximum of two zeros is whichever comes second, so JOIN merges both orders' signs.
#define EXTREME(OP, JOIN, CMP) \
	CMP  $3, Y1, Y0, Y2; \
	OP   Y0, Y1, Y3;     \
	OP   Y1, Y0, Y0;     \
	JOIN Y3, Y0, Y0;     \
	VPOR Y2, Y0, Y0

// AVX2 has no 64-bit minimum or maximum. These take Y1 where a > b, signed and unsigned. The two
// orders disagree where the top bits differ, and the blend looks at the top bit alone.
#define TAKE_IF_GREATER(a, b) \
	VPCMPGTQ  b, a, Y2; \
	VBLENDVPD Y2, Y1, Y0, Y0

#define TAKE_IF_ABOVE(a, b) \
	VPCMPGTQ  b, a, Y2;   \
	VPXOR     b, a, Y3;   \
	VPXOR     Y3, Y2, Y2; \
	VBLENDVPD Y2, Y1, Y0, Y0

#define VECTOR(offset, STEP) \
	VMOVDQU offset(DI), Y0; \
	VMOVDQU offset(SI), Y1; \
	STEP;                   \
	VMOVDQU Y0, offset(DI)

// KERNEL defines a kernel and enters it in the table, which must be filled in order.
#define KERNEL(name, op, lane, STEP) \
DATA ·kernels+((op*const_laneCount+lane)*8)(SB)/8, $name<>(SB); \
TEXT name<>(SB), NOSPLIT, $0;  \
loop:                          \
	VECTOR(0, STEP);           \
	VECTOR(32, STEP);          \
	ADDQ $const_blockSize, DI; \
	ADDQ $const_blockSize, SI; \
	SUBQ $const_blockSize, CX; \
	JNZ  loop;                 \
	VZEROUPPER;                \
	RET

KERNEL(sumU8, const_Sum, const_u8, INT(VPADDB))
KERNEL(sumU16, const_Sum, const_u16, INT(VPADDW))
KERNEL(sumU32, const_Sum, const_u32, INT(VPADDD))
KERNEL(sumU64, const_Sum, const_u64, INT(VPADDQ))
KERNEL(sumF32, const_Sum, const_f32, FLOAT(VADDPS, VCMPPS))
KERNEL(sumF64, const_Sum, const_f64, FLOAT(VADDPD, VCMPPD))

KERNEL(prodU16, const_Prod, const_u16, INT(VPMULLW))
KERNEL(prodU32, const_Prod, const_u32, INT(VPMULLD))
KERNEL(prodF32, const_Prod, const_f32, FLOAT(VMULPS, VCMPPS))
KERNEL(prodF64, const_Prod, const_f64, FLOAT(VMULPD, VCMPPD))

KERNEL(minI8, const_Min, const_i8, INT(VPMINSB))
KERNEL(minI16, const_Min, const_i16, INT(VPMINSW))
KERNEL(minI32, const_Min, const_i32, INT(VPMINSD))
KERNEL(minI64, const_Min, const_i64, TAKE_IF_GREATER(Y0, Y1))
KERNEL(minU8, const_Min, const_u8, INT(VPMINUB))
KERNEL(minU16, const_Min, const_u16, INT(VPMINUW))
KERNEL(minU32, const_Min, const_u32, INT(VPMINUD))
KERNEL(minU64, const_Min, const_u64, TAKE_IF_ABOVE(Y0, Y1))
KERNEL(minF32, const_Min, const_f32, EXTREME(VMINPS, VPOR, VCMPPS))
KERNEL(minF64, const_Min, const_f64, EXTREME(VMINPD, VPOR, VCMPPD))

KERNEL(maxI8, const_Max, const_i8, INT(VPMAXSB))
KERNEL(maxI16, const_Max, const_i16, INT(VPMAXSW))
KERNEL(maxI32, const_Max, const_i32, INT(VPMAXSD))
KERNEL(maxI64, const_Max, const_i64, TAKE_IF_GREATER(Y1, Y0))
KERNEL(maxU8, const_Max, const_u8, INT(VPMAXUB))
KERNEL(maxU16, const_Max, const_u16, INT(VPMAXUW))
KERNEL(maxU32, const_Max, const_u32, INT(VPMAXUD))
KERNEL(maxU64, const_Max, const_u64, TAKE_IF_ABOVE(Y1, Y0))
KERNEL(maxF32, const_Max, const_f32, EXTREME(VMAXPS, VPAND, VCMPPS))
KERNEL(maxF64, const_Max, const_f64, EXTREME(VMAXPD, VPAND, VCMPPD))

KERNEL(andU8, const_And, const_u8, INT(VPAND))
KERNEL(orU8, const_Or, const_u8, INT(VPOR))
KERNEL(xorU8, const_Xor, const_u8, INT(VPXOR))

GLOBL ·kernels(SB), NOPTR, $(const_opCount*const_laneCount*8)
