#include "go_asm.h"
#include "textflag.h"

// func run(kernel uintptr, acc, in *byte, size int)
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-32
	MOVD kernel+0(FP), R3
	MOVD acc+8(FP), R0
	MOVD in+16(FP), R1
	MOVD size+24(FP), R2
	JMP  (R3)

// The assembler lacks most of NEON's arithmetic, so ENCODE builds Vd = Vn op Vm, on 128 bits, from
// one of these opcodes and element sizes.
#define OP_ADD   0x4e208400
#define OP_MUL   0x4e209c00
#define OP_SMIN  0x4e206c00
#define OP_SMAX  0x4e206400
#define OP_UMIN  0x6e206c00
#define OP_UMAX  0x6e206400
#define OP_CMGT  0x4e203400
#define OP_CMHI  0x6e203400
#define OP_ORN   0x4ee01c00
#define OP_FADD  0x4e20d400
#define OP_FMUL  0x6e20dc00
#define OP_FMIN  0x4ea0f400
#define OP_FMAX  0x4e20f400
#define OP_FCMEQ 0x4e20e400

#define INT8S    0
#define INT16S   1
#define INT32S   2
#define INT64S   3
#define FLOAT32S 0
#define FLOAT64S 1

#define ENCODE(opcode, size, d, n, m) WORD $(opcode | size<<22 | m<<16 | n<<5 | d)

// A step sets V0 = V0 op V1, and may use V2.

#define BITWISE(OP) OP V1.B16, V0.B16, V0.B16

#define INT(opcode, size) ENCODE(opcode, size, 0, 0, 1)

// All bits are set where the result does not equal itself.
#define FLOAT(opcode, size) \
	ENCODE(opcode, size, 0, 0, 1);   \
	ENCODE(OP_FCMEQ, size, 2, 0, 0); \
	ENCODE(OP_ORN, INT8S, 0, 0, 2)

// NEON has no 64-bit minimum or maximum. This takes V1 where Va > Vb.
#define TAKE_IF(greater, a, b) \
	ENCODE(greater, INT64S, 2, a, b); \
	VBIT V2.B16, V1.B16, V0.B16

#define VECTOR(offset, STEP) \
	FMOVQ offset(R0), F0; \
	FMOVQ offset(R1), F1; \
	STEP;                 \
	FMOVQ F0, offset(R0)

// KERNEL defines a kernel and enters it in the table, which must be filled in order.
#define KERNEL(name, op, lane, STEP) \
DATA ·kernels+((op*const_laneCount+lane)*8)(SB)/8, $name<>(SB); \
TEXT name<>(SB), NOSPLIT|NOFRAME, $0; \
loop:                          \
	VECTOR(0, STEP);           \
	VECTOR(16, STEP);          \
	VECTOR(32, STEP);          \
	VECTOR(48, STEP);          \
	ADD  $const_blockSize, R0; \
	ADD  $const_blockSize, R1; \
	SUBS $const_blockSize, R2; \
	BNE  loop;                 \
	RET

KERNEL(sumU8, const_Sum, const_u8, INT(OP_ADD, INT8S))
KERNEL(sumU16, const_Sum, const_u16, INT(OP_ADD, INT16S))
KERNEL(sumU32, const_Sum, const_u32, INT(OP_ADD, INT32S))
KERNEL(sumU64, const_Sum, const_u64, INT(OP_ADD, INT64S))
KERNEL(sumF32, const_Sum, const_f32, FLOAT(OP_FADD, FLOAT32S))
KERNEL(sumF64, const_Sum, const_f64, FLOAT(OP_FADD, FLOAT64S))

KERNEL(prodU8, const_Prod, const_u8, INT(OP_MUL, INT8S))
KERNEL(prodU16, const_Prod, const_u16, INT(OP_MUL, INT16S))
KERNEL(prodU32, const_Prod, const_u32, INT(OP_MUL, INT32S))
KERNEL(prodF32, const_Prod, const_f32, FLOAT(OP_FMUL, FLOAT32S))
KERNEL(prodF64, const_Prod, const_f64, FLOAT(OP_FMUL, FLOAT64S))

KERNEL(minI8, const_Min, const_i8, INT(OP_SMIN, INT8S))
KERNEL(minI16, const_Min, const_i16, INT(OP_SMIN, INT16S))
KERNEL(minI32, const_Min, const_i32, INT(OP_SMIN, INT32S))
KERNEL(minI64, const_Min, const_i64, TAKE_IF(OP_CMGT, 0, 1))
KERNEL(minU8, const_Min, const_u8, INT(OP_UMIN, INT8S))
KERNEL(minU16, const_Min, const_u16, INT(OP_UMIN, INT16S))
KERNEL(minU32, const_Min, const_u32, INT(OP_UMIN, INT32S))
KERNEL(minU64, const_Min, const_u64, TAKE_IF(OP_CMHI, 0, 1))
KERNEL(minF32, const_Min, const_f32, FLOAT(OP_FMIN, FLOAT32S))
KERNEL(minF64, const_Min, const_f64, FLOAT(OP_FMIN, FLOAT64S))

KERNEL(maxI8, const_Max, const_i8, INT(OP_SMAX, INT8S))
KERNEL(maxI16, const_Max, const_i16, INT(OP_SMAX, INT16S))
KERNEL(maxI32, const_Max, const_i32, INT(OP_SMAX, INT32S))
KERNEL(maxI64, const_Max, const_i64, TAKE_IF(OP_CMGT, 1, 0))
KERNEL(maxU8, const_Max, const_u8, INT(OP_UMAX, INT8S))
KERNEL(maxU16, const_Max, const_u16, INT(OP_UMAX, INT16S))
KERNEL(maxU32, const_Max, const_u32, INT(OP_UMAX, INT32S))
KERNEL(maxU64, const_Max, const_u64, TAKE_IF(OP_CMHI, 1, 0))
KERNEL(maxF32, const_Max, const_f32, FLOAT(OP_FMAX, FLOAT32S))
KERNEL(maxF64, const_Max, const_f64, FLOAT(OP_FMAX, FLOAT64S))

KERNEL(andU8, const_And, const_u8, BITWISE(VAND))
KERNEL(orU8, const_Or, const_u8, BITWISE(VORR))
KERNEL(xorU8, const_Xor, const_u8, BITWISE(VEOR))

GLOBL ·kernels(SB), NOPTR, $(const_opCount*const_laneCount*8)
