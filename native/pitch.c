/* Viterbi's algorithm over the candidates for each frame's pitch. features/pitch.py has the same in numpy. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

static double transition(const Candidates *c, ptrdiff_t frame, int from, int to) {
    if (from == 0 || to == 0) {
        return from == to ? 0 : c->voicing_cost;
    }
    const float *now = c->octaves + frame * c->num_states, *before = now - c->num_states;
    return c->jump_cost * fabsf(now[to] - before[from]);
}

static int cheapest(const double *totals, int count) {
    int best = 0;
    for (int state = 1; state < count; state++) {
        best = totals[state] < totals[best] ? state : best;
    }
    return best;
}

bool cheapest_path(const Candidates *c, uint8_t *path) {
    const int states = c->num_states;
    uint8_t *origins = malloc(c->num_frames * states); /* the state before each state of each frame */
    if (!origins) {
        return false;
    }
    double totals[MAX_STATES] = {0}, next[MAX_STATES] = {0}, ways[MAX_STATES] = {0};
    for (ptrdiff_t frame = 0; frame < c->num_frames; frame++) {
        for (int to = 0; to < states; to++) {
            for (int from = 0; from < states; from++) {
                ways[from] = frame ? totals[from] + transition(c, frame, from, to) : 0;
            }
            const int origin = origins[frame * states + to] = cheapest(ways, states);
            next[to] = ways[origin] + c->costs[frame * states + to];
        }
        memcpy(totals, next, sizeof totals);
    }
    int state = cheapest(totals, states);
    for (ptrdiff_t frame = c->num_frames - 1; frame >= 0; frame--) {
        path[frame] = state;
        state = origins[frame * states + state];
    }
    free(origins);
    return true;
}
