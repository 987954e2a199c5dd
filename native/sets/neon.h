/* NEON, which every 64-bit Arm CPU has. vector.h says what each function does. */
#include <arm_neon.h>

#define LANES 4
#define SET_NAME "neon"
#define ROUTINES neon_routines

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

INLINE Vector broadcast(float x) { return vdupq_n_f32(x); }
INLINE Vector root(Vector x) { return vsqrtq_f32(x); }
/* NEON's own maximum and minimum treat zeros of different sign otherwise than x86's do. */
INLINE Vector larger(Vector a, Vector b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE Vector smaller(Vector a, Vector b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
INLINE Vector zip_low(Vector a, Vector b) { return vzip1q_f32(a, b); }
INLINE Vector zip_high(Vector a, Vector b) { return vzip2q_f32(a, b); }
INLINE Vector load_quads(const float *const *rows, int column) { return vld1q_f32(rows[0] + column); }
INLINE void store_quads(float *const *rows, int column, Vector x) { vst1q_f32(rows[0] + column, x); }
