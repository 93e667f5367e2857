#if MODEL_WIDTHS
/* The head of shapes: how far each source's latest window is from the nearest window of normal running. */
typedef struct {
    model_real memories[MODEL_SOURCES][MODEL_ORDER]; /* Legendre memories, less the latest value. */
    model_real rarities[2][MODEL_SOURCES];           /* Squared. Of the window as it stands, and at unit size. */
} model_shapes;

static inline void model_remember(model_real *memory, int width, model_real move) {
    model_real changes[MODEL_ORDER];
    memory[0] -= move;
    for (int row = 0; row < MODEL_ORDER; row++)
        changes[row] = model_dot(model_rates[width][row], memory, MODEL_ORDER);
    for (int row = 0; row < MODEL_ORDER; row++) memory[row] += changes[row];
}

/* The squared rarity of the distance to the nearest normal window. */
static inline model_real model_rarity(const model_real *window, int width, int view, int source) {
    model_real least = INFINITY;
    for (int normal = 0; normal < MODEL_WINDOWS; normal++) {
        model_real squares = 0;
        for (int at = 0; at < MODEL_ORDER - 1; at++) {
            model_real difference = window[at] - model_windows[width][view][source][at][normal];
            squares += difference * difference;
        }
        if (squares < least) least = squares;
    }
    model_real rarity = fmaxf(model_scale(sqrtf(least), model_shape_scalers[width][view][source]), 0);
    return rarity * rarity;
}

static inline void model_compare(model_shapes *shapes, int width, int source) {
    model_real window[MODEL_ORDER - 1];
    for (int at = 1; at < MODEL_ORDER; at++)
        window[at - 1] = shapes->memories[source][at] / sqrtf(2.0f * at + 1);
    shapes->rarities[0][source] = model_rarity(window, width, 0, source);
    model_real size = sqrtf(model_dot(window, window, MODEL_ORDER - 1)) + model_least_sizes[width][source];
    for (int at = 0; at < MODEL_ORDER - 1; at++) window[at] /= size;
    shapes->rarities[1][source] = model_rarity(window, width, 1, source);
}

/* Takes how far each channel moved after so many steps. Gives a sign for each view, and adds to the blame.
   After a fault, the long windows may blame a channel that is usual again, so they count for less. */
static inline void model_judge_shapes(model_shapes *all, int width, long steps, int is_stale,
                                      const model_real *moves, model_real *signs, model_real *blame) {
    model_shapes *shapes = all + width;
    int is_due = steps >= model_widths[width] && steps % (model_widths[width] / MODEL_ORDER) == 0;
    for (int source = 0; source < MODEL_SOURCES; source++) {
        model_remember(shapes->memories[source], width, moves[model_sources[source]]);
        if (is_due) model_compare(shapes, width, source);
    }
    for (int view = 0; view < 2; view++) {
        model_real squares = 0;
        for (int source = 0; source < MODEL_SOURCES; source++) {
            model_real own = shapes->rarities[view][source], shortest = all->rarities[view][source];
            squares += own;
            model_real *share = &blame[model_sources[source]];
            *share += (is_stale ? fminf(own, shortest) : own) / (2 * MODEL_WIDTHS);
        }
        signs[view] = sqrtf(squares / MODEL_SOURCES);
    }
}
#endif
