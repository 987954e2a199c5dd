/* The best paths through the aligner's states. listening/learned/paths.py has the same in numpy. */
#include <math.h>
#include <stdlib.h>

#include "kernel.h"

enum { STAYED, MOVED, JUMPED };

bool forced_path(const Scores *scores, const Chain *chain, int *path, double *total) {
    const ptrdiff_t count = chain->count;
    uint8_t *steps = malloc(scores->num_frames * count);
    float *memory = malloc(4 * (count + 2) * sizeof(float));
    if (!steps || !memory) {
        free(steps), free(memory);
        return false;
    }
    /* Place -1 is the start, and place -2 is never reached. */
    float *restrict before = memory + 2, *restrict now = before + count + 2;
    float *restrict jumped = now + count, *restrict heard = jumped + count;
    for (ptrdiff_t place = -2; place < count; place++) {
        before[place] = now[place] = -INFINITY;
    }
    before[-1] = 0;
    for (ptrdiff_t frame = 0; frame < scores->num_frames; frame++) {
        const float *row = scores->values + frame * scores->num_states;
        uint8_t *restrict step = steps + frame * count;
        for (ptrdiff_t place = 0; place < count; place++) {
            jumped[place] = before[chain->jumps[place]];
            heard[place] = row[chain->states[place]];
        }
        for (ptrdiff_t place = 0; place < count; place++) {
            const bool moves = before[place - 1] > before[place];
            const float near = moves ? before[place - 1] : before[place];
            const bool jumps = jumped[place] > near;
            now[place] = (jumps ? jumped[place] : near) + heard[place];
            step[place] = jumps ? JUMPED : moves ? MOVED : STAYED;
        }
        before[-1] = -INFINITY;
        for (ptrdiff_t place = 0; place < count; place++) {
            before[place] = now[place];
        }
    }
    ptrdiff_t place = before[chain->early_end] > before[count - 1] ? chain->early_end : count - 1;
    *total = before[place];
    for (ptrdiff_t frame = scores->num_frames - 1; frame >= 0 && isfinite(*total); frame--) {
        path[frame] = (int)place;
        const uint8_t step = steps[frame * count + place];
        place = step == JUMPED ? chain->jumps[place] : place - step;
        place = place < 0 ? 0 : place;
    }
    free(steps), free(memory);
    return true;
}

bool free_path(const Scores *scores, int states_per_unit, float entry_cost, int *path) {
    const int count = scores->num_states, last = states_per_unit - 1;
    uint8_t *has_moved = malloc(scores->num_frames * count);
    int *best_ends = malloc(scores->num_frames * sizeof(int)); /* of the frame before */
    float *totals = malloc(count * sizeof(float));
    const bool has_memory = has_moved && best_ends && totals;
    for (int state = 0; has_memory && state < count; state++) {
        totals[state] = 0;
    }
    for (ptrdiff_t frame = 0; has_memory && frame < scores->num_frames; frame++) {
        int end = last;
        for (int state = last; state < count; state += states_per_unit) {
            end = totals[state] > totals[end] ? state : end;
        }
        best_ends[frame] = end;
        const float entered = totals[end] - entry_cost, *row = scores->values + frame * count;
        for (int first = 0; first < count; first += states_per_unit) {
            for (int state = first + last; state >= first; state--) {
                const float moved = state == first ? entered : totals[state - 1];
                has_moved[frame * count + state] = moved > totals[state];
                totals[state] = (moved > totals[state] ? moved : totals[state]) + row[state];
            }
        }
    }
    int state = 0;
    for (int other = 1; has_memory && other < count; other++) {
        state = totals[other] > totals[state] ? other : state;
    }
    for (ptrdiff_t frame = scores->num_frames - 1; has_memory && frame >= 0; frame--) {
        path[frame] = state;
        if (has_moved[frame * count + state]) {
            state = state % states_per_unit ? state - 1 : best_ends[frame];
        }
    }
    free(has_moved), free(best_ends), free(totals);
    return has_memory;
}
