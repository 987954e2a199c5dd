/* AVX-512. vector.h says what each function does. */
#include <immintrin.h>

#define LANES 16
#define SET_NAME "avx512"
#define ROUTINES avx512_routines

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

INLINE Vector broadcast(float x) { return _mm512_set1_ps(x); }
INLINE Vector root(Vector x) { return _mm512_sqrt_ps(x); }
INLINE Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
INLINE Vector zip_low(Vector a, Vector b) { return _mm512_unpacklo_ps(a, b); }
INLINE Vector zip_high(Vector a, Vector b) { return _mm512_unpackhi_ps(a, b); }

INLINE Vector load_quads(const float *const *rows, int column) {
    Vector x = _mm512_castps128_ps512(_mm_loadu_ps(rows[0] + column));
    x = _mm512_insertf32x4(x, _mm_loadu_ps(rows[4] + column), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps(rows[8] + column), 2);
    return _mm512_insertf32x4(x, _mm_loadu_ps(rows[12] + column), 3);
}

INLINE void store_quads(float *const *rows, int column, Vector x) {
    _mm_storeu_ps(rows[0] + column, _mm512_castps512_ps128(x));
    _mm_storeu_ps(rows[4] + column, _mm512_extractf32x4_ps(x, 1));
    _mm_storeu_ps(rows[8] + column, _mm512_extractf32x4_ps(x, 2));
    _mm_storeu_ps(rows[12] + column, _mm512_extractf32x4_ps(x, 3));
}
