/* AVX2. vector.h says what each function does. */
#include <immintrin.h>

#define LANES 8
#define SET_NAME "avx2"
#define ROUTINES avx2_routines

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

INLINE Vector broadcast(float x) { return _mm256_set1_ps(x); }
INLINE Vector root(Vector x) { return _mm256_sqrt_ps(x); }
INLINE Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
INLINE Vector zip_low(Vector a, Vector b) { return _mm256_unpacklo_ps(a, b); }
INLINE Vector zip_high(Vector a, Vector b) { return _mm256_unpackhi_ps(a, b); }

INLINE Vector load_quads(const float *const *rows, int column) {
    Vector x = _mm256_castps128_ps256(_mm_loadu_ps(rows[0] + column));
    return _mm256_insertf128_ps(x, _mm_loadu_ps(rows[4] + column), 1);
}

INLINE void store_quads(float *const *rows, int column, Vector x) {
    _mm_storeu_ps(rows[0] + column, _mm256_castps256_ps128(x));
    _mm_storeu_ps(rows[4] + column, _mm256_extractf128_ps(x, 1));
}
