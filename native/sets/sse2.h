/* SSE2, which every x86-64 CPU has. vector.h says what each function does. */
#include <immintrin.h>

#define LANES 4
#define SET_NAME "sse2"
#define ROUTINES sse2_routines

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

INLINE Vector broadcast(float x) { return _mm_set1_ps(x); }
INLINE Vector root(Vector x) { return _mm_sqrt_ps(x); }
INLINE Vector larger(Vector a, Vector b) { return _mm_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm_min_ps(a, b); }
INLINE Vector zip_low(Vector a, Vector b) { return _mm_unpacklo_ps(a, b); }
INLINE Vector zip_high(Vector a, Vector b) { return _mm_unpackhi_ps(a, b); }
INLINE Vector load_quads(const float *const *rows, int column) { return _mm_loadu_ps(rows[0] + column); }
INLINE void store_quads(float *const *rows, int column, Vector x) { _mm_storeu_ps(rows[0] + column, x); }
