/* What the parts of the kernel share.
 *
 *   module.c     the Python functions; they check every buffer, and release the GIL
 *   fft.c        the tables of an FFT
 *   plan.c       the tables of one short-time spectrum
 *   resampler.c  the tables of one change of rate
 *   quality.c    the measures of one clip
 *   moments.c    the mean, spread and extremes of each column
 *   pitch.c      the cheapest path through a clip's candidates for its pitch
 *   hmm.c        the best paths through the aligner's states
 *   routines.c   all vector code and the FLAC decoder, compiled once for each instruction set in sets/
 *
 * Every instruction set must give the same bits. So no sum has an order that depends on the number of lanes, only
 * operations that IEEE 754 defines exactly are used, and the compiler may not fuse a multiplication with an addition.
 */
#pragma once

#include <float.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(sizeof 0.1 == sizeof(double) && FLT_EVAL_METHOD != 2, "CFLAGS changes the precision of arithmetic");

enum {
    MAX_SIZE = 1 << 16, /* of a window, a hop, a transform or a padding, and of the number of filters */
    MAX_STAGES = 16,
    STRANDS = 16,     /* a sum of samples is made of this many partial sums, whatever the number of lanes */
    MAX_STATES = 16,  /* of one frame's pitch */
    MAX_WIDTH = 64,   /* of the frames that the aligner scores */
    TAPS_AT_ONCE = 4, /* a filter is filled with zeros to a multiple of this */
    MAX_FLAC_BLOCK = 1 << 16, /* samples in one channel of a frame */
    MAX_FLAC_CHANNELS = 8,
    MAX_FLAC_DEPTH = 24, /* all that a float holds */
};

typedef enum { PAD_ZEROS, PAD_REFLECT, PAD_SYMMETRIC } PadMode;

/* How samples become frames, and frames become spectra. The recipe's keys have the same names. */
typedef struct {
    int win, hop, n_fft, pad_left;
    PadMode pad_mode;
    bool remove_dc;
    float frame_preemphasis;
    int power; /* 1 or 2 */
    float eps;
} Framing;

/* A point on the unit circle. */
typedef struct {
    float re, im;
} Twiddle;

/* One pass of the FFT. It divides each block of `size` points into `radix` blocks. */
typedef struct {
    int radix, size;
    Twiddle *twiddles; /* (size / radix, radix - 1) */
} Stage;

/* The tables of a complex FFT. */
typedef struct {
    int size, num_stages;
    Stage stages[MAX_STAGES];
    int block_stride; /* from one block of the first stage to the next */
    int *places;      /* where each point is left; the first comes again at the end */
} Fft;

/* The bins under one mel filter. */
typedef struct {
    int first, count;
} Band;

/* What one stream takes from each spectrum: the lowest `width` bins, or `width` filters of it. */
typedef struct {
    int width;
    Band *bands;    /* NULL without filters */
    float *weights; /* those of each band in turn */
    float log_factor; /* on the natural logarithm; 0 for no logarithm */
    float log_eps, log_floor;
    float gain, offset, least, most;
} Output;

/* All that can be computed before the samples are known. A finished plan never changes, so threads may share it. */
typedef struct {
    Framing framing;
    float *window;       /* n_fft values, halved as `untangle` needs them */
    Fft fft;             /* of n_fft / 2 points */
    Twiddle *untangling; /* for the bins up to n_fft / 4 */
    int bins;            /* how many of the lowest bins the outputs need */
    int num_outputs, max_width;
    Output *outputs;
} Plan;

/* Some consecutive frames of one signal, and where their results go. */
typedef struct {
    const float *samples;
    ptrdiff_t num_samples, first_frame, num_frames;
    float *const *rows; /* for each output, (num_frames, width) */
    float *energies;    /* one for each frame, or NULL */
} Job;

/* The running sums of `moments`: one of each for every column. */
typedef struct {
    double *origin, *sum, *squares;
    float *least, *most;
} Columns;

/* Some states of the aligner. Each has the Gaussians from its first to its stop. */
typedef struct {
    const float *gaussians; /* each has `width` scales, `width` shifts and a constant */
    const int *firsts, *stops;
    int num_states, width;
} Mixtures;

/* How a resampler cuts the signal at one of its two rates. Of each block, `hop` samples lie between the margins. */
typedef struct {
    Fft fft;
    int margin, hop;
} Blocks;

/* All that is needed for one change of rate. It never changes, so threads may share it. */
typedef struct {
    Blocks in, out;
    int bins; /* below the lower rate's Nyquist frequency */
    float *gains;
    int onset_outputs, onset_inputs; /* how many of the first results are corrected, and from how many samples */
    double *onset_weights;           /* (onset_outputs, onset_inputs) */
} Resampler;

/* What every frame of a FLAC stream must agree with. */
typedef struct {
    int rate, channels, depth;
} FlacFormat;

/* The header of a FLAC frame. */
typedef struct {
    size_t offset;
    int64_t number; /* its own, or that of its first sample */
    bool numbers_samples;
    int count, channel_code;
} FlacFrame;

/* Frames are decoded from the first byte on, up to one that is cut off, damaged or out of turn, or that has no room. */
typedef struct {
    float *samples; /* (room, channels) */
    ptrdiff_t room;
    int64_t number;        /* that of the next frame, or -1 for any */
    ptrdiff_t count, used; /* the samples and the bytes of the decoded frames; they start as 0 */
} FlacJob;

/* The vector code of one instruction set. The functions that return a bool give false if there is no memory. */
typedef struct {
    const char *name;
    bool (*analyse)(const Plan *plan, const Job *job);
    void (*convert)(const uint8_t *bytes, int width, ptrdiff_t count, float *samples);
    void (*find_extremes)(const float *samples, ptrdiff_t count, float *low, float *high);
    ptrdiff_t (*count_outside)(const float *samples, ptrdiff_t count, float low, float high);
    double (*measure_frames)(const float *samples, ptrdiff_t num_frames, ptrdiff_t size, float *variances);
    void (*add_rows)(const float *rows, ptrdiff_t num_rows, ptrdiff_t width, const Columns *columns);
    void (*compare_lags)(const float *centre, int window, int num_lags, float *differences);
    void (*score_states)(const Mixtures *mixtures, const float *frames, ptrdiff_t num_frames, float *scores);
    bool (*resample)(const Resampler *resampler, const float *samples, ptrdiff_t count, float *result,
                     ptrdiff_t new_count);
    bool (*decode_flac)(const FlacFormat *format, const uint8_t *bytes, size_t size, FlacJob *job);
    /* The first whole frame in the bytes. If there is none, its count is 0. */
    bool (*find_flac_frame)(const FlacFormat *format, const uint8_t *bytes, size_t size, FlacFrame *found);
} Routines;

/* fft.c. Here and below, functions that allocate return NULL or false if there is no memory. */
double sine_of_turns(double turns);
double cosine_of_turns(double turns);
Twiddle turn_back(int part, int whole); /* exp(-2 pi i * part / whole) */
bool has_fft(int size);
bool build_fft(Fft *fft, int size);
void free_fft(Fft *fft);

/* resampler.c */
bool can_resample(int rate, int new_rate);
Resampler *new_resampler(int rate, int new_rate);
void correct_onset(const Resampler *resampler, const float *samples, ptrdiff_t count, float *result,
                   ptrdiff_t new_count);
void free_resampler(Resampler *resampler);

/* plan.c */
bool can_transform(int n_fft);
Plan *new_plan(const Framing *framing, const float *window, int num_outputs);
bool set_filters(Output *output, const float *weights, int bins);
void finish_plan(Plan *plan);
void free_plan(Plan *plan);

/* quality.c. Levels are mean squares, and times are counted in frames. */
typedef struct {
    double dc, speech, noise, end;
    ptrdiff_t clipped, active, lead, tail, highest_bin;
} Quality;

bool measure_quality(const Routines *routines, const Plan *bandwidth_plan, const float *samples, ptrdiff_t count,
                     ptrdiff_t frame_size, double low, double high, Quality *quality);

/* moments.c */
typedef enum { MEASURED, NOT_FINITE, NO_MEMORY } Measured;

Measured add_moments(const Routines *routines, const float *rows, ptrdiff_t num_rows, ptrdiff_t width,
                     ptrdiff_t rows_before, double *moments);

/* pitch.c. `costs` and `octaves` are (num_frames, num_states), and state 0 is unvoiced. */
typedef struct {
    const float *costs, *octaves;
    ptrdiff_t num_frames;
    int num_states;
    float jump_cost, voicing_cost; /* for each octave from one frame to the next, and for a change of voicing */
} Candidates;

bool cheapest_path(const Candidates *candidates, uint8_t *path);

/* hmm.c. The values are (num_frames, num_states) log-likelihoods. */
typedef struct {
    const float *values;
    ptrdiff_t num_frames;
    int num_states;
} Scores;

/* The places that a path passes in turn. Each has a state, and may also be reached from the earlier place in `jumps`:
 * -1 is the start, and -2 is none. The path ends at the last place, or at `early_end`. */
typedef struct {
    const int *states, *jumps;
    ptrdiff_t count, early_end;
} Chain;

/* The place of each frame. There is none unless `total` is finite. */
bool forced_path(const Scores *scores, const Chain *chain, int *path, double *total);
/* The state of each frame, where any unit may follow any other. The states of a unit lie side by side. */
bool free_path(const Scores *scores, int states_per_unit, float entry_cost, int *path);

static inline ptrdiff_t min_count(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static inline ptrdiff_t max_count(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }

static inline ptrdiff_t round_up(ptrdiff_t count, ptrdiff_t step) { return (count + step - 1) / step * step; }

/* compact.c */

enum { COMPACT_BLOCK_ROWS = 16, COMPACT_MAX_WIDTH = 1 << 22, COMPACT_LEVEL_LIMIT = 1 << 23 };

typedef struct {
    ptrdiff_t count;
    int width;
} CompactRows;

/* No level may pass the limit. `bytes` has room for 4 for each level, 3 for each row and 8 more, and `sizes` gets that
 * of each block. Returns false if there is no memory. */
bool encode_compact(const CompactRows *rows, const int32_t *levels, uint8_t *bytes, int *sizes);

/* `bytes` has as many as the `sizes` add up to. Returns false if they are not well formed. */
bool decode_compact(const CompactRows *rows, const uint8_t *bytes, const int *sizes, int32_t *levels);
