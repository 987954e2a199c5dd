/* The vector code. build.py compiles this file once for each instruction set. */
#include "flac.h"
#include "mixtures.h"
#include "passes.h"
#include "resample.h"
#include "spectrum.h"

const Routines ROUTINES = {
    .name = SET_NAME,
    .analyse = analyse,
    .convert = convert,
    .find_extremes = find_extremes,
    .count_outside = count_outside,
    .measure_frames = measure_frames,
    .add_rows = add_rows,
    .compare_lags = compare_lags,
    .score_states = score_states,
    .resample = resample,
    .decode_flac = decode_flac,
    .find_flac_frame = find_flac_frame,
};
