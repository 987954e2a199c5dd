/* The mean, M2 and extremes of each column. speechpack/features/moments.py is the reference.
 *
 * Sums are taken in double precision around the first row, so nothing large cancels. Rows that are too narrow to
 * fill vectors are "folded": FOLD of them count as one wide row, whose parts are added up at the end.
 */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

enum { NARROW = 32, FOLD = 64 };

/* Starts `count` columns, which repeat those of the first row. They share one allocation, at `origin`. */
static bool start_columns(Columns *columns, const float *first_row, ptrdiff_t width, ptrdiff_t count) {
    double *doubles = malloc(count * (3 * sizeof(double) + 2 * sizeof(float)));
    if (!doubles) {
        return false;
    }
    float *floats = (float *)(doubles + 3 * count);
    *columns = (Columns){doubles, doubles + count, doubles + 2 * count, floats, floats + count};
    for (ptrdiff_t start = 0; start < count; start += width) {
        for (ptrdiff_t i = 0; i < width; i++) {
            columns->origin[start + i] = columns->least[start + i] = columns->most[start + i] = first_row[i];
            columns->sum[start + i] = columns->squares[start + i] = 0;
        }
    }
    return true;
}

/* Adds the later columns to the first `width`. */
static void unfold(const Columns *columns, ptrdiff_t width, ptrdiff_t count) {
    for (ptrdiff_t from = count - 1; from >= width; from--) {
        const ptrdiff_t to = from - width;
        columns->sum[to] += columns->sum[from];
        columns->squares[to] += columns->squares[from];
        columns->least[to] = columns->least[from] < columns->least[to] ? columns->least[from] : columns->least[to];
        columns->most[to] = columns->most[from] > columns->most[to] ? columns->most[from] : columns->most[to];
    }
}

static bool are_finite(const double *values, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) {
            return false;
        }
    }
    return true;
}

/* `moments` is (4, width): mean, M2, minimum and maximum. Where it holds NaN, that stays. */
static void merge(const Columns *columns, double count, double count_before, ptrdiff_t width, double *moments) {
    double *mean = moments, *m2 = mean + width, *minimum = m2 + width, *maximum = minimum + width;
    const double share = count / (count_before + count);
    for (ptrdiff_t i = 0; i < width; i++) {
        const double shift = columns->sum[i] / count, new_mean = columns->origin[i] + shift;
        const double spread = columns->squares[i] - columns->sum[i] * shift, new_m2 = spread > 0 ? spread : 0;
        if (count_before == 0) {
            mean[i] = new_mean;
            m2[i] = new_m2;
            minimum[i] = columns->least[i];
            maximum[i] = columns->most[i];
            continue;
        }
        const double step = new_mean - mean[i];
        mean[i] += step * share;
        m2[i] += new_m2 + step * step * (count_before * share);
        minimum[i] = columns->least[i] < minimum[i] ? columns->least[i] : minimum[i];
        maximum[i] = columns->most[i] > maximum[i] ? columns->most[i] : maximum[i];
    }
}

/* Adds at least one row to the moments of `rows_before` others. If a value is not finite, nothing changes. */
Measured add_moments(const Routines *routines, const float *rows, ptrdiff_t num_rows, ptrdiff_t width,
                     ptrdiff_t rows_before, double *moments) {
    const ptrdiff_t fold = width < NARROW ? FOLD : 1, folded_rows = num_rows / fold, folded_width = width * fold;
    Columns columns;
    if (!start_columns(&columns, rows, width, folded_width)) {
        return NO_MEMORY;
    }
    routines->add_rows(rows, folded_rows, folded_width, &columns);
    routines->add_rows(rows + folded_rows * folded_width, 1, num_rows % fold * width, &columns);
    unfold(&columns, width, folded_width);
    const bool is_finite = are_finite(columns.squares, width);
    if (is_finite) {
        merge(&columns, num_rows, rows_before, width, moments);
    }
    free(columns.origin);
    return is_finite ? MEASURED : NOT_FINITE;
}
