/* Prints a checksum of each of the kernel's results on fixed input. It needs no Python, so it runs under emulation. */
#include <stdio.h>

#include "routines.c"

enum { COUNT = 40009, MELS = 23, MAX_FRAMES = 300, MAX_BINS = 1025 };

static uint8_t bytes[4 * COUNT];
static float samples[COUNT], window[2048], filters[MELS * MAX_BINS];
static float mels[MAX_FRAMES * MELS], spectra[MAX_FRAMES * MAX_BINS], energies[MAX_FRAMES];

static void report(const char *name, int variant, const void *data, size_t size) {
    uint64_t hash = 14695981039346656037u;
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const uint8_t *)data)[i]) * 1099511628211u;
    }
    printf("%s %d %016llx\n", name, variant, (unsigned long long)hash);
}

static void report_moments(const float *rows, ptrdiff_t count, int width) {
    static double moments[4 * MAX_BINS];
    add_moments(&ROUTINES, rows, count / 2, width, 0, moments);
    add_moments(&ROUTINES, rows + count / 2 * width, count - count / 2, width, count / 2, moments);
    report("moments", width, moments, 4 * width * sizeof *moments);
}

static void report_transform(Framing framing) {
    const int bins = framing.n_fft / 2 + 1;
    for (int i = 0; i < framing.win; i++) {
        window[i] = 4.0f * i * (framing.win - i) / (framing.win * framing.win);
    }
    for (int i = 0; i < MELS * bins; i++) {
        filters[i] = abs(i % bins * MELS - i / bins * bins) < bins ? 1.0f / (1 + i % 7) : 0;
    }
    Plan *plan = new_plan(&framing, window, 2);
    plan->outputs[0] = (Output){MELS, .log_factor = 1, .log_floor = -11.5f, .gain = 1, .least = -99, .most = 99};
    plan->outputs[1] = (Output){bins, .log_factor = 0.43f, .log_floor = -5, .gain = 1.6f, .least = -4, .most = 4};
    set_filters(&plan->outputs[0], filters, bins);
    finish_plan(plan);
    const ptrdiff_t frames = COUNT / framing.hop;
    ROUTINES.analyse(plan, &(Job){samples, COUNT, 0, frames, (float *[]){mels, spectra}, energies});
    report("mels", framing.n_fft, mels, frames * MELS * sizeof(float));
    report("spectra", framing.n_fft, spectra, frames * bins * sizeof(float));
    report("energies", framing.n_fft, energies, frames * sizeof(float));
    report_moments(mels, frames, MELS);
    report_moments(spectra, frames, bins);
    free_plan(plan);
}

static void report_quality(void) {
    float extremes[2];
    ROUTINES.find_extremes(samples, COUNT, &extremes[0], &extremes[1]);
    report("extremes", 0, extremes, sizeof extremes);
    Plan *plan = new_plan(&(Framing){.win = 256, .hop = 256, .n_fft = 256, .power = 2}, window, 1);
    plan->outputs[0] = (Output){129, .gain = 1, .most = 1e30f};
    finish_plan(plan);
    Quality quality;
    measure_quality(&ROUTINES, plan, samples, COUNT, 441, extremes[0], extremes[1], &quality);
    report("quality", 0, &quality, sizeof quality);
    free_plan(plan);
}

static void report_pitch(void) {
    enum { FRAMES = 200, LAGS = 162, STATES = 6 };
    for (int frame = 0; frame < FRAMES; frame++) {
        ROUTINES.compare_lags(samples + 300 + 93 * frame, 240, LAGS, spectra + frame * LAGS);
    }
    report("lags", 0, spectra, FRAMES * LAGS * sizeof(float));
    cheapest_path(&(Candidates){spectra + 40 * LAGS, samples + 5000, FRAMES, STATES, 0.6f, 0.25f}, bytes);
    report("path", 0, bytes, FRAMES);
}

/* The log-mels are those of `report_transform`, which reads `samples`. */
static void report_resampling(int rate, int new_rate) {
    static float result[3 * COUNT], original[COUNT];
    const ptrdiff_t count = (ptrdiff_t)COUNT * new_rate / rate;
    Resampler *resampler = new_resampler(rate, new_rate);
    ROUTINES.resample(resampler, samples + 5000, COUNT - 5000, result, count);
    report("resampled", rate, result, count * sizeof *result);
    memcpy(original, samples, sizeof samples);
    memcpy(samples, result, sizeof samples);
    report_transform((Framing){1024, 256, 1024, 384, PAD_REFLECT, false, 0, 1, 1e-9f});
    memcpy(samples, original, sizeof samples);
    free_resampler(resampler);
}

static void report_flac(const char *path, FlacFormat format) {
    FILE *file = fopen(path, "rb");
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    FlacJob job = {.samples = samples, .room = COUNT / format.channels, .number = -1};
    ROUTINES.decode_flac(&format, bytes, size, &job);
    report("flac", job.used == (ptrdiff_t)size, samples, job.count * format.channels * sizeof *samples);
    fclose(file);
}

/* The arguments are files with the frames of two stereo streams at 16 kHz: one of 16 bits, and one of 24. */
int main(int count, char **arguments) {
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof bytes; i++) {
        state = state * 1664525 + 1013904223;
        bytes[i] = state >> 24;
    }
    for (int width = 2; width <= 4; width++) {
        ROUTINES.convert(bytes, width, COUNT, samples);
        report("samples", width, samples, sizeof samples);
    }
    for (int i = 0; i < COUNT; i++) { /* bursts that swell, after stretches of silence */
        samples[i] *= i % 9000 < 3000 ? 0 : (i % 9000 - 3000) / 6000.0f;
    }
    report_transform((Framing){400, 160, 400, 200, PAD_REFLECT, false, 0, 2, 0});
    report_transform((Framing){400, 160, 512, 120, PAD_SYMMETRIC, true, 0.97f, 2, 0});
    report_transform((Framing){1024, 256, 1024, 384, PAD_REFLECT, false, 0, 1, 1e-9f});
    report_transform((Framing){1100, 275, 2048, 550, PAD_ZEROS, false, 0, 2, 0});
    report_transform((Framing){299, 150, 300, 0, PAD_ZEROS, true, 0, 1, 0});
    report_quality();
    report_pitch();
    report_moments(samples, COUNT, 1);
    static const int RATES[][2] = {{48000, 22050}, {44100, 22050}, {44100, 16000}, {48000, 16000}, {16000, 22050}};
    for (size_t i = 0; i < sizeof RATES / sizeof *RATES; i++) {
        report_resampling(RATES[i][0], RATES[i][1]);
    }
    for (int i = 1; i < count; i++) {
        report_flac(arguments[i], (FlacFormat){16000, 2, 8 + 8 * i});
    }
    return 0;
}
