#if MODEL_WIDTHS
/* The head of shapes: how far each source's latest window is from the nearest window of normal running. */
typedef struct {
    model_real memories[MODEL_SOURCES][MODEL_ORDER]; /* Legendre memories, less the latest value. */
    model_real distances[2][MODEL_SOURCES];          /* Of the window as it stands, and at unit size. */
} model_shapes;

static inline void model_remember(model_real *memory, int width, model_real move) {
    model_real changes[MODEL_ORDER];
    memory[0] -= move;
    for (int row = 0; row < MODEL_ORDER; row++)
        changes[row] = model_dot(model_rates[width][row], memory, MODEL_ORDER);
    for (int row = 0; row < MODEL_ORDER; row++) memory[row] += changes[row];
}

static inline model_real model_nearest(const model_real *window, int width, int view, int source) {
    model_real least = INFINITY;
    for (long normal = model_window_bounds[width]; normal < model_window_bounds[width + 1]; normal++) {
        model_real squares = 0;
        for (int at = 0; at < MODEL_ORDER - 1; at++) {
            model_real difference = window[at] - model_windows[view][source][normal][at];
            squares += difference * difference;
        }
        if (squares < least) least = squares;
    }
    return sqrtf(least);
}

static inline void model_compare(model_shapes *shapes, int width, int source) {
    model_real window[MODEL_ORDER - 1];
    for (int at = 1; at < MODEL_ORDER; at++)
        window[at - 1] = shapes->memories[source][at] / sqrtf(2.0f * at + 1);
    shapes->distances[0][source] = model_nearest(window, width, 0, source);
    model_real size = sqrtf(model_dot(window, window, MODEL_ORDER - 1)) + model_least_sizes[width][source];
    for (int at = 0; at < MODEL_ORDER - 1; at++) window[at] /= size;
    shapes->distances[1][source] = model_nearest(window, width, 1, source);
}

/* Takes how far each channel moved after so many steps. Gives a sign for each view, and adds to the blame. */
static inline void model_judge_shapes(model_shapes *shapes, int width, long steps, const model_real *moves,
                                      model_real *signs, model_real *blame) {
    int is_due = steps >= model_widths[width] && steps % (model_widths[width] / MODEL_ORDER) == 0;
    for (int source = 0; source < MODEL_SOURCES; source++) {
        model_remember(shapes->memories[source], width, moves[model_sources[width][source]]);
        if (is_due) model_compare(shapes, width, source);
    }
    for (int view = 0; view < 2; view++) {
        model_real squares = 0;
        for (int source = 0; source < MODEL_SOURCES; source++) {
            const model_real *scaler = model_shape_scalers[width][view * MODEL_SOURCES + source];
            model_real rarity = fmaxf(model_scale(shapes->distances[view][source], scaler), 0);
            squares += rarity * rarity;
            blame[model_sources[width][source]] += rarity * rarity / (2 * MODEL_WIDTHS);
        }
        signs[view] = sqrtf(squares / MODEL_SOURCES);
    }
}
#endif
