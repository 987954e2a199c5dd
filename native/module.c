/* The module speechpack.kernel._native. speechpack/kernel/__init__.py describes its functions.
 *
 * Each one checks the type and size of every buffer before it computes, and releases the GIL while it does.
 * Only Python's stable ABI is used, so one build serves every Python from 3.11.
 */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include "kernel.h"

/* Instruction sets */

extern const Routines avx512_routines, avx2_routines, sse2_routines, neon_routines;

static const Routines *usable_sets[4]; /* the fastest first, and NULL at the end */

static void find_usable_sets(void) {
    const Routines **next = usable_sets;
#ifdef __x86_64__
    const bool counts_bits = __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"); /* LZCNT is older */
    if (counts_bits && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) {
        *next++ = &avx512_routines;
    }
    if (counts_bits && __builtin_cpu_supports("avx2")) {
        *next++ = &avx2_routines;
    }
    *next = &sse2_routines;
#else
    *next = &neon_routines;
#endif
}

/* The functions named to_* convert an argument for PyArg_ParseTuple's "O&". */
static int to_routines(PyObject *name, const Routines **routines) {
    for (const Routines **set = usable_sets; *set && PyUnicode_Check(name); set++) {
        if (PyUnicode_CompareWithASCIIString(name, (*set)->name) == 0) {
            *routines = *set;
            return 1;
        }
    }
    PyErr_Format(PyExc_ValueError, "this CPU has no instruction set %R", name);
    return 0;
}

static PyObject *py_instruction_sets(PyObject *module, PyObject *no_arguments) {
    PyObject *names = PyList_New(0);
    for (const Routines **set = usable_sets; names && *set; set++) {
        PyObject *name = PyUnicode_FromString((*set)->name);
        if (!name || PyList_Append(names, name) < 0) {
            Py_CLEAR(names);
        }
        Py_XDECREF(name);
    }
    return names;
}

/* Buffers */

/* Sets a ValueError unless the condition holds, and returns the condition. */
static bool require(bool condition, const char *message) {
    if (!condition) {
        PyErr_SetString(PyExc_ValueError, message);
    }
    return condition;
}

/* Gets a contiguous, aligned array of one type. If a later argument is wrong, Python calls again with no object. */
static int to_array(PyObject *object, Py_buffer *view, const char *format, int flags) {
    if (!object) {
        PyBuffer_Release(view);
        return 0;
    }
    if (PyObject_GetBuffer(object, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        return 0;
    }
    if (!view->format || strcmp(view->format, format) != 0 || (uintptr_t)view->buf % view->itemsize != 0) {
        PyErr_Format(PyExc_TypeError, "an aligned array of format '%s' is needed", format);
        PyBuffer_Release(view);
        return 0;
    }
    return Py_CLEANUP_SUPPORTED;
}

static int to_floats(PyObject *object, Py_buffer *view) { return to_array(object, view, "f", 0); }

static int to_writable_floats(PyObject *object, Py_buffer *view) { return to_array(object, view, "f", PyBUF_WRITABLE); }

static int to_writable_doubles(PyObject *object, Py_buffer *view) {
    return to_array(object, view, "d", PyBUF_WRITABLE);
}

static int to_integers(PyObject *object, Py_buffer *view) { return to_array(object, view, "i", 0); }

static int to_writable_integers(PyObject *object, Py_buffer *view) {
    return to_array(object, view, "i", PyBUF_WRITABLE);
}

static int to_writable_bytes(PyObject *object, Py_buffer *view) { return to_array(object, view, "B", PyBUF_WRITABLE); }

static Py_ssize_t count_of(const Py_buffer *view) { return view->len / view->itemsize; }

static bool has_shape(const Py_buffer *view, Py_ssize_t rows, Py_ssize_t width) {
    return view->ndim == 2 && view->shape[0] == rows && view->shape[1] == width;
}

/* Plans */

static const char PLAN[] = "speechpack.kernel.plan";

static int to_plan(PyObject *capsule, const Plan **plan) {
    *plan = PyCapsule_GetPointer(capsule, PLAN);
    return *plan != NULL;
}

static void release_plan(PyObject *capsule) { free_plan(PyCapsule_GetPointer(capsule, PLAN)); }

static bool is_size(int value, int least) { return value >= least && value <= MAX_SIZE; }

static int to_framing(PyObject *tuple, Framing *framing) {
    int pad_mode, remove_dc;
    if (!PyArg_Parse(tuple, "(iiiiipfif)", &framing->win, &framing->hop, &framing->n_fft, &framing->pad_left, &pad_mode,
                     &remove_dc, &framing->frame_preemphasis, &framing->power, &framing->eps)) {
        return 0;
    }
    framing->pad_mode = pad_mode;
    framing->remove_dc = remove_dc;
    return require(can_transform(framing->n_fft), "there is no transform of this size") &&
           require(framing->win >= 1 && framing->win <= framing->n_fft, "the window must fit the transform") &&
           require(is_size(framing->hop, 1) && is_size(framing->pad_left, 0), "the hop or padding is out of range") &&
           require(pad_mode >= PAD_ZEROS && pad_mode <= PAD_SYMMETRIC, "the padding's mode is unknown") &&
           require(framing->power == 1 || framing->power == 2, "the power must be 1 or 2");
}

static bool read_filters(PyObject *filters, int bins, Output *output) {
    Py_buffer weights;
    if (!to_floats(filters, &weights)) {
        return false;
    }
    if (require(has_shape(&weights, output->width, bins), "the filters must be (width, n_fft // 2 + 1)") &&
        !set_filters(output, weights.buf, bins)) {
        PyErr_NoMemory();
    }
    PyBuffer_Release(&weights);
    return !PyErr_Occurred();
}

static bool read_output(PyObject *tuple, int bins, Output *output) {
    PyObject *filters;
    if (!PyArg_Parse(tuple, "(iOfffffff)", &output->width, &filters, &output->log_factor, &output->log_eps,
                     &output->log_floor, &output->gain, &output->offset, &output->least, &output->most) ||
        !require(is_size(output->width, 1), "an output's width is out of range")) {
        return false;
    }
    if (filters == Py_None) {
        return require(output->width <= bins, "an output has more bins than the transform");
    }
    return read_filters(filters, bins, output);
}

static PyObject *make_plan(const Framing *framing, const float *window, PyObject *outputs) {
    Plan *plan = new_plan(framing, window, (int)PyTuple_Size(outputs));
    if (!plan) {
        return PyErr_NoMemory();
    }
    for (int number = 0; number < plan->num_outputs; number++) {
        if (!read_output(PyTuple_GetItem(outputs, number), framing->n_fft / 2 + 1, &plan->outputs[number])) {
            free_plan(plan);
            return NULL;
        }
    }
    finish_plan(plan);
    PyObject *capsule = PyCapsule_New(plan, PLAN, release_plan);
    if (!capsule) {
        free_plan(plan);
    }
    return capsule;
}

static PyObject *py_can_transform(PyObject *module, PyObject *arguments) {
    int n_fft;
    return PyArg_ParseTuple(arguments, "i", &n_fft) ? PyBool_FromLong(can_transform(n_fft)) : NULL;
}

static PyObject *py_plan(PyObject *module, PyObject *arguments) {
    Framing framing;
    Py_buffer window;
    PyObject *outputs, *plan = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O!", to_framing, &framing, to_floats, &window, &PyTuple_Type, &outputs)) {
        return NULL;
    }
    if (require(count_of(&window) == framing.win, "the window must have `win` values") &&
        require(PyTuple_Size(outputs) >= 1 && PyTuple_Size(outputs) <= MAX_SIZE, "there must be an output")) {
        plan = make_plan(&framing, window.buf, outputs);
    }
    PyBuffer_Release(&window);
    return plan;
}

/* Spectra */

/* Gets the array for each output's rows, and after them the one for the energies, which may be None. */
static bool get_results(const Plan *plan, PyObject *arrays, PyObject *energies, Py_buffer *views, float **rows,
                        Job *job) {
    for (int number = 0; number < plan->num_outputs; number++) {
        if (!to_writable_floats(PyTuple_GetItem(arrays, number), &views[number]) ||
            !require(has_shape(&views[number], job->num_frames, plan->outputs[number].width),
                     "an output's array must be (frames, width)")) {
            return false;
        }
        rows[number] = views[number].buf;
    }
    job->rows = rows;
    if (energies == Py_None) {
        return true;
    }
    Py_buffer *view = &views[plan->num_outputs];
    if (!to_writable_floats(energies, view)) {
        return false;
    }
    job->energies = view->buf;
    return require(count_of(view) == job->num_frames, "there must be one energy for each frame");
}

static void run_job(const Routines *routines, const Plan *plan, Job *job, PyObject *arrays, PyObject *energies) {
    Py_buffer *views = calloc(plan->num_outputs + 1, sizeof *views);
    float **rows = calloc(plan->num_outputs, sizeof *rows);
    bool has_memory = views && rows;
    if (has_memory && get_results(plan, arrays, energies, views, rows, job)) {
        PyThreadState *state = PyEval_SaveThread();
        has_memory = routines->analyse(plan, job);
        PyEval_RestoreThread(state);
    }
    if (!has_memory) {
        PyErr_NoMemory();
    }
    for (int number = 0; views && number <= plan->num_outputs; number++) {
        PyBuffer_Release(&views[number]);
    }
    free(views);
    free(rows);
}

static PyObject *py_analyse(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    const Plan *plan;
    Py_buffer samples;
    Job job = {0};
    PyObject *arrays, *energies;
    if (!PyArg_ParseTuple(arguments, "O&O&O&nnO!O", to_routines, &routines, to_plan, &plan, to_floats, &samples,
                          &job.first_frame, &job.num_frames, &PyTuple_Type, &arrays, &energies)) {
        return NULL;
    }
    job.samples = samples.buf;
    job.num_samples = count_of(&samples);
    const ptrdiff_t most_frames = 1 + (job.num_samples + 2 * MAX_SIZE) / plan->framing.hop;
    if (require(job.first_frame >= 0 && job.num_frames >= 0 && job.num_frames <= most_frames - job.first_frame,
                "the frames lie outside the signal and its padding") &&
        require(PyTuple_Size(arrays) == plan->num_outputs, "there must be an array for each output")) {
        run_job(routines, plan, &job, arrays, energies);
    }
    PyBuffer_Release(&samples);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Samples and rows */

static PyObject *py_convert(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    Py_buffer bytes, samples;
    int width;
    if (!PyArg_ParseTuple(arguments, "O&y*iO&", to_routines, &routines, &bytes, &width, to_writable_floats, &samples)) {
        return NULL;
    }
    if (require(width >= 2 && width <= 4, "a sample must have 2, 3 or 4 bytes") &&
        require(bytes.len == count_of(&samples) * width, "the bytes and the samples differ in number")) {
        PyThreadState *state = PyEval_SaveThread();
        routines->convert(bytes.buf, width, count_of(&samples), samples.buf);
        PyEval_RestoreThread(state);
    }
    PyBuffer_Release(&bytes);
    PyBuffer_Release(&samples);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_extremes(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    Py_buffer samples;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_routines, &routines, to_floats, &samples)) {
        return NULL;
    }
    if (require(count_of(&samples) >= 1, "there must be a sample")) {
        float low, high;
        PyThreadState *state = PyEval_SaveThread();
        routines->find_extremes(samples.buf, count_of(&samples), &low, &high);
        PyEval_RestoreThread(state);
        result = Py_BuildValue("ff", low, high);
    }
    PyBuffer_Release(&samples);
    return result;
}

static PyObject *py_quality(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    const Plan *plan;
    Py_buffer samples;
    Py_ssize_t frame_size;
    double low, high;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O&ndd", to_routines, &routines, to_plan, &plan, to_floats, &samples,
                          &frame_size, &low, &high)) {
        return NULL;
    }
    if (require(frame_size >= 1 && frame_size <= count_of(&samples), "there must be a whole frame") &&
        require(plan->num_outputs == 1, "the plan must have one output")) {
        Quality q;
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = measure_quality(routines, plan, samples.buf, count_of(&samples), frame_size, low, high, &q);
        PyEval_RestoreThread(state);
        result = has_memory ? Py_BuildValue("ddddnnnnn", q.dc, q.speech, q.noise, q.end, q.clipped, q.active, q.lead,
                                            q.tail, q.highest_bin)
                            : PyErr_NoMemory();
    }
    PyBuffer_Release(&samples);
    return result;
}

static PyObject *py_add_moments(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    Py_buffer rows, moments;
    Py_ssize_t rows_before;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&nO&", to_routines, &routines, to_floats, &rows, &rows_before,
                          to_writable_doubles, &moments)) {
        return NULL;
    }
    if (require(rows.ndim == 2 && count_of(&rows) >= 1 && rows_before >= 0, "there must be a row") &&
        require(has_shape(&moments, 4, rows.shape[1]), "the moments must be (4, width)")) {
        PyThreadState *state = PyEval_SaveThread();
        Measured measured = add_moments(routines, rows.buf, rows.shape[0], rows.shape[1], rows_before, moments.buf);
        PyEval_RestoreThread(state);
        result = measured == NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(measured == MEASURED);
    }
    PyBuffer_Release(&rows);
    PyBuffer_Release(&moments);
    return result;
}

/* Resampling */

static const char RESAMPLER[] = "speechpack.kernel.resampler";

static int to_resampler(PyObject *capsule, const Resampler **resampler) {
    *resampler = PyCapsule_GetPointer(capsule, RESAMPLER);
    return *resampler != NULL;
}

static void release_resampler(PyObject *capsule) { free_resampler(PyCapsule_GetPointer(capsule, RESAMPLER)); }

static PyObject *py_resampler(PyObject *module, PyObject *arguments) {
    int rate, new_rate;
    if (!PyArg_ParseTuple(arguments, "ii", &rate, &new_rate) ||
        !require(rate >= 1 && new_rate >= 1, "the rates must be positive")) {
        return NULL;
    }
    if (!can_resample(rate, new_rate)) {
        return Py_NewRef(Py_None);
    }
    Resampler *resampler = new_resampler(rate, new_rate);
    if (!resampler) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(resampler, RESAMPLER, release_resampler);
    if (!capsule) {
        free_resampler(resampler);
    }
    return capsule;
}

static PyObject *py_resample(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    const Resampler *resampler;
    Py_buffer samples, result;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_routines, &routines, to_resampler, &resampler, to_floats, &samples,
                          to_writable_floats, &result)) {
        return NULL;
    }
    PyThreadState *state = PyEval_SaveThread();
    bool has_memory = routines->resample(resampler, samples.buf, count_of(&samples), result.buf, count_of(&result));
    PyEval_RestoreThread(state);
    PyBuffer_Release(&samples);
    PyBuffer_Release(&result);
    return has_memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

/* FLAC */

static int to_flac_format(PyObject *tuple, FlacFormat *format) {
    return PyArg_Parse(tuple, "(iii)", &format->rate, &format->channels, &format->depth) &&
           require(format->channels >= 1 && format->channels <= MAX_FLAC_CHANNELS, "the channels are out of range") &&
           require(format->depth >= 1 && format->depth <= MAX_FLAC_DEPTH, "the depth is out of range");
}

static PyObject *py_decode_flac(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    FlacFormat format;
    Py_buffer bytes, samples;
    long long number;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&y*LO&", to_routines, &routines, to_flac_format, &format, &bytes, &number,
                          to_writable_floats, &samples)) {
        return NULL;
    }
    if (require(samples.ndim == 2 && samples.shape[1] == format.channels, "the samples must be (room, channels)")) {
        FlacJob job = {.samples = samples.buf, .room = samples.shape[0], .number = number};
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = routines->decode_flac(&format, bytes.buf, bytes.len, &job);
        PyEval_RestoreThread(state);
        result = has_memory ? Py_BuildValue("nnL", job.count, job.used, (long long)job.number) : PyErr_NoMemory();
    }
    PyBuffer_Release(&bytes);
    PyBuffer_Release(&samples);
    return result;
}

static PyObject *py_find_flac_frame(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    FlacFormat format;
    Py_buffer bytes;
    FlacFrame frame;
    if (!PyArg_ParseTuple(arguments, "O&O&y*", to_routines, &routines, to_flac_format, &format, &bytes)) {
        return NULL;
    }
    PyThreadState *state = PyEval_SaveThread();
    bool has_memory = routines->find_flac_frame(&format, bytes.buf, bytes.len, &frame);
    PyEval_RestoreThread(state);
    PyBuffer_Release(&bytes);
    if (!has_memory) {
        return PyErr_NoMemory();
    }
    if (!frame.count) {
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("nLii", (Py_ssize_t)frame.offset, (long long)frame.number, frame.count, frame.numbers_samples);
}

/* Pitch */

static bool are_inside(const Py_buffer *centres, Py_ssize_t margin, Py_ssize_t num_samples) {
    for (const int *centre = centres->buf, *end = centre + count_of(centres); centre < end; centre++) {
        if (*centre < margin || *centre > num_samples - margin) {
            return false;
        }
    }
    return true;
}

static PyObject *py_compare_lags(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    Py_buffer samples, centres, differences;
    int window, num_lags;
    if (!PyArg_ParseTuple(arguments, "O&O&O&iiO&", to_routines, &routines, to_floats, &samples, to_integers, &centres,
                          &window, &num_lags, to_writable_floats, &differences)) {
        return NULL;
    }
    if (require(is_size(window, 1) && window % STRANDS == 0 && is_size(num_lags, 1), "a size is out of range") &&
        require(has_shape(&differences, count_of(&centres), num_lags), "the differences must be (frames, lags)") &&
        require(are_inside(&centres, (window + num_lags) / 2, count_of(&samples)), "a frame lies outside the signal")) {
        PyThreadState *state = PyEval_SaveThread();
        for (Py_ssize_t frame = 0; frame < count_of(&centres); frame++) {
            const float *centre = (float *)samples.buf + ((int *)centres.buf)[frame];
            routines->compare_lags(centre, window, num_lags, (float *)differences.buf + frame * num_lags);
        }
        PyEval_RestoreThread(state);
    }
    PyBuffer_Release(&samples);
    PyBuffer_Release(&centres);
    PyBuffer_Release(&differences);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_cheapest_path(PyObject *module, PyObject *arguments) {
    Py_buffer costs, octaves, path;
    Candidates c;
    if (!PyArg_ParseTuple(arguments, "O&O&ffO&", to_floats, &costs, to_floats, &octaves, &c.jump_cost, &c.voicing_cost,
                          to_writable_bytes, &path)) {
        return NULL;
    }
    c.costs = costs.buf;
    c.octaves = octaves.buf;
    c.num_frames = count_of(&path);
    if (require(costs.ndim == 2 && count_of(&costs) >= 1 && costs.shape[1] <= MAX_STATES, "the costs are no table") &&
        require(costs.shape[0] == c.num_frames && has_shape(&octaves, c.num_frames, costs.shape[1]),
                "the costs and the octaves must be (frames, states)")) {
        c.num_states = (int)costs.shape[1];
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = cheapest_path(&c, path.buf);
        PyEval_RestoreThread(state);
        if (!has_memory) {
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&costs);
    PyBuffer_Release(&octaves);
    PyBuffer_Release(&path);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* The aligner */

static bool are_between(const Py_buffer *numbers, Py_ssize_t least, Py_ssize_t most) {
    for (const int *number = numbers->buf, *end = number + count_of(numbers); number < end; number++) {
        if (*number < least || *number > most) {
            return false;
        }
    }
    return true;
}

static PyObject *py_score_states(PyObject *module, PyObject *arguments) {
    const Routines *routines;
    Py_buffer frames, gaussians, firsts, stops, scores;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&", to_routines, &routines, to_floats, &frames, to_floats, &gaussians,
                          to_integers, &firsts, to_integers, &stops, to_writable_floats, &scores)) {
        return NULL;
    }
    if (require(frames.ndim == 2 && frames.shape[1] <= MAX_WIDTH, "the frames are no table, or too wide") &&
        require(gaussians.ndim == 2 && gaussians.shape[1] == 2 * frames.shape[1] + 1, "the Gaussians do not fit") &&
        require(count_of(&firsts) == count_of(&stops) && count_of(&firsts) <= MAX_SIZE, "the states are no pairs") &&
        require(are_between(&firsts, 0, gaussians.shape[0]) && are_between(&stops, 0, gaussians.shape[0]),
                "a state lies outside the Gaussians") &&
        require(has_shape(&scores, frames.shape[0], count_of(&firsts)), "the scores must be (frames, states)")) {
        Mixtures mixtures = {gaussians.buf, firsts.buf, stops.buf, (int)count_of(&firsts), (int)frames.shape[1]};
        PyThreadState *state = PyEval_SaveThread();
        routines->score_states(&mixtures, frames.buf, frames.shape[0], scores.buf);
        PyEval_RestoreThread(state);
    }
    PyBuffer_Release(&frames);
    PyBuffer_Release(&gaussians);
    PyBuffer_Release(&firsts);
    PyBuffer_Release(&stops);
    PyBuffer_Release(&scores);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static bool to_scores(const Py_buffer *values, const Py_buffer *path, Scores *scores) {
    const bool is_table = values->ndim == 2 && count_of(values) >= 1 && values->shape[1] <= MAX_SIZE;
    if (!require(is_table, "the scores are no table") ||
        !require(values->shape[0] == count_of(path), "the path must have a place for each frame")) {
        return false;
    }
    *scores = (Scores){values->buf, values->shape[0], (int)values->shape[1]};
    return true;
}

static PyObject *py_forced_path(PyObject *module, PyObject *arguments) {
    Py_buffer values, states, jumps, path;
    Scores scores;
    Chain chain;
    double total = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&nO&", to_floats, &values, to_integers, &states, to_integers, &jumps,
                          &chain.early_end, to_writable_integers, &path)) {
        return NULL;
    }
    chain.states = states.buf;
    chain.jumps = jumps.buf;
    chain.count = count_of(&states);
    if (to_scores(&values, &path, &scores) &&
        require(chain.count <= MAX_SIZE && count_of(&jumps) == chain.count, "each place must have one jump") &&
        require(0 <= chain.early_end && chain.early_end < chain.count && are_between(&jumps, -2, chain.count - 1),
                "a place lies outside the chain") &&
        require(are_between(&states, 0, scores.num_states - 1), "a state has no scores")) {
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = forced_path(&scores, &chain, path.buf, &total);
        PyEval_RestoreThread(state);
        if (!has_memory) {
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&values);
    PyBuffer_Release(&states);
    PyBuffer_Release(&jumps);
    PyBuffer_Release(&path);
    return PyErr_Occurred() ? NULL : PyFloat_FromDouble(total);
}

static PyObject *py_free_path(PyObject *module, PyObject *arguments) {
    Py_buffer values, path;
    Scores scores;
    int states_per_unit;
    float entry_cost;
    if (!PyArg_ParseTuple(arguments, "O&ifO&", to_floats, &values, &states_per_unit, &entry_cost, to_writable_integers,
                          &path)) {
        return NULL;
    }
    if (to_scores(&values, &path, &scores) &&
        require(states_per_unit >= 1 && scores.num_states % states_per_unit == 0, "the states are no whole units")) {
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = free_path(&scores, states_per_unit, entry_cost, path.buf);
        PyEval_RestoreThread(state);
        if (!has_memory) {
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&values);
    PyBuffer_Release(&path);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Compact rows */

static bool to_compact_rows(const Py_buffer *levels, const Py_buffer *sizes, CompactRows *rows) {
    const bool is_table = levels->ndim == 2 && levels->shape[1] >= 1 && levels->shape[1] <= COMPACT_MAX_WIDTH;
    if (!require(is_table, "the levels are no table, or too wide")) {
        return false;
    }
    *rows = (CompactRows){levels->shape[0], (int)levels->shape[1]};
    return require(count_of(sizes) * COMPACT_BLOCK_ROWS == round_up(rows->count, COMPACT_BLOCK_ROWS),
                   "each block must have a size");
}

static PyObject *py_encode_compact(PyObject *module, PyObject *arguments) {
    Py_buffer levels, bytes, sizes;
    CompactRows rows;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_integers, &levels, to_writable_bytes, &bytes, to_writable_integers,
                          &sizes)) {
        return NULL;
    }
    if (to_compact_rows(&levels, &sizes, &rows) &&
        require(bytes.len >= levels.len + 3 * rows.count + 8, "the bytes have too little room") &&
        require(are_between(&levels, -COMPACT_LEVEL_LIMIT, COMPACT_LEVEL_LIMIT), "a level is out of range")) {
        PyThreadState *state = PyEval_SaveThread();
        bool has_memory = encode_compact(&rows, levels.buf, bytes.buf, sizes.buf);
        PyEval_RestoreThread(state);
        if (!has_memory) {
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&levels);
    PyBuffer_Release(&bytes);
    PyBuffer_Release(&sizes);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static Py_ssize_t sum_of(const Py_buffer *numbers) {
    Py_ssize_t sum = 0;
    for (Py_ssize_t i = 0; i < count_of(numbers); i++) {
        sum += ((const int *)numbers->buf)[i];
    }
    return sum;
}

static PyObject *py_decode_compact(PyObject *module, PyObject *arguments) {
    Py_buffer bytes, sizes, levels;
    CompactRows rows;
    if (!PyArg_ParseTuple(arguments, "y*O&O&", &bytes, to_integers, &sizes, to_writable_integers, &levels)) {
        return NULL;
    }
    if (to_compact_rows(&levels, &sizes, &rows) &&
        require(are_between(&sizes, 0, bytes.len) && sum_of(&sizes) == bytes.len, "the sizes do not fit the bytes")) {
        PyThreadState *state = PyEval_SaveThread();
        bool is_well_formed = decode_compact(&rows, bytes.buf, sizes.buf, levels.buf);
        PyEval_RestoreThread(state);
        require(is_well_formed, "a block is malformed");
    }
    PyBuffer_Release(&bytes);
    PyBuffer_Release(&sizes);
    PyBuffer_Release(&levels);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"instruction_sets", py_instruction_sets, METH_NOARGS, NULL},
    {"can_transform", py_can_transform, METH_VARARGS, NULL},
    {"plan", py_plan, METH_VARARGS, NULL},
    {"analyse", py_analyse, METH_VARARGS, NULL},
    {"convert", py_convert, METH_VARARGS, NULL},
    {"extremes", py_extremes, METH_VARARGS, NULL},
    {"quality", py_quality, METH_VARARGS, NULL},
    {"add_moments", py_add_moments, METH_VARARGS, NULL},
    {"resampler", py_resampler, METH_VARARGS, NULL},
    {"resample", py_resample, METH_VARARGS, NULL},
    {"decode_flac", py_decode_flac, METH_VARARGS, NULL},
    {"find_flac_frame", py_find_flac_frame, METH_VARARGS, NULL},
    {"compare_lags", py_compare_lags, METH_VARARGS, NULL},
    {"cheapest_path", py_cheapest_path, METH_VARARGS, NULL},
    {"score_states", py_score_states, METH_VARARGS, NULL},
    {"forced_path", py_forced_path, METH_VARARGS, NULL},
    {"free_path", py_free_path, METH_VARARGS, NULL},
    {"encode_compact", py_encode_compact, METH_VARARGS, NULL},
    {"decode_compact", py_decode_compact, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    find_usable_sets();
    return PyModuleDef_Init(&definition);
}
