/* What is forgotten after an outage. */
typedef struct {
    long steps, window_steps;
    model_reservoir predictor;
    model_real values[MODEL_CHANNELS], expected[MODEL_CHANNELS], signals[4 * MODEL_CHANNELS];
    model_averages averages;
#if MODEL_WIDTHS
    model_shapes shapes[MODEL_WIDTHS];
#endif
} model_series;

typedef struct {
    model_real blame[MODEL_CHANNELS]; /* Each channel's share of what was unusual at the last step. */
    model_real gaps[MODEL_CHANNELS];  /* For how many steps each channel has been missing. */
    model_real drift[MODEL_CHANNELS][4];
    model_real equations[MODEL_CHANNELS][MODEL_CHANNELS + 1];
    model_series series;
    double time;
    model_real skipped; /* The steps that the time has just leapt. */
    int is_timed, was_timed, had_leapt, slot;
} model_state;

/* Starts a new series. */
static inline void model_reset(model_state *state) {
    model_clear(state, sizeof *state);
    for (int channel = 0; channel < MODEL_CHANNELS; channel++)
        for (int at = 0; at < 4; at++) state->drift[channel][at] = model_drift_at_rest[channel][at];
}

/* Gives the next step its time: local seconds since 1970, or a number if the training times were numbers. */
static inline void model_set_time(model_state *state, double time) {
    state->is_timed = isfinite(time);
    double elapsed = state->was_timed && state->is_timed ? (time - state->time) / (double)MODEL_INTERVAL : 0;
    state->skipped = (model_real)(elapsed > (double)MODEL_LEAP ? elapsed - 1 : 0);
    state->time = time;
#if MODEL_SLOTS
    if (state->is_timed)
        state->slot = (int)(fmod(fmod(time, MODEL_WEEK) + MODEL_WEEK, MODEL_WEEK) * MODEL_SLOTS / MODEL_WEEK);
#endif
}

/* The value, less how far its level has drifted out of the usual range. The level does not follow a jump. */
static inline model_real model_without_drift(model_real value, const model_real *limits, model_real *drift) {
    enum { low, high, reach, pace, timescale };
    enum { level, slack, recent, count };
    drift[slack] += limits[pace];
    if (isnan(value)) return value;
    model_average(&drift[recent], value, fminf(drift[count] + 1, MODEL_RECENT));
    if (fabsf(drift[recent] - drift[level]) < limits[reach] + drift[slack]) {
        drift[count] = fminf(drift[count] + 1, limits[timescale]);
        model_average(&drift[level], value, drift[count]);
        model_average(&drift[slack], 0, drift[count]);
    }
    return value - (drift[level] - fminf(fmaxf(drift[level], limits[low]), limits[high]));
}

/* Gives each unknown channel its likeliest change, from its prediction and the other channels' errors. */
static inline void model_bridge(model_state *state, const int *is_unknown, model_real *changes) {
    enum { last = MODEL_CHANNELS };
    model_real(*rows)[last + 1] = state->equations;
    const model_real *expected = state->series.expected;
    for (int row = 0; row < last; row++) {
        for (int at = 0; at < last; at++)
            rows[row][at] = is_unknown[row] ? model_error_precision[row][at] : at == row;
        rows[row][last] = is_unknown[row] ? 0 : changes[row] - expected[row];
    }
    for (int pivot = 0; pivot < last; pivot++) /* Gauss-Jordan elimination. */
        for (int row = 0; row < last; row++) {
            if (row == pivot || !is_unknown[row]) continue;
            model_real factor = rows[row][pivot] / rows[pivot][pivot];
            for (int at = 0; at <= last; at++) rows[row][at] -= factor * rows[pivot][at];
        }
    for (int row = 0; row < last; row++)
        if (is_unknown[row])
            changes[row] = model_clip(expected[row] + rows[row][last] / rows[row][row], MODEL_LARGEST_GUESS);
}

/* A Mahalanobis distance. It adds to each channel's blame. The table holds a mean, a root of the precision,
   and a matrix that gives each channel's part. */
static inline model_real model_distance(const model_real *values, const void *table, int size,
                                        model_real *blame) {
    const model_real *mean = (const model_real *)table, *root = mean + size;
    const model_real *to_blame = root + (long)size * size;
    model_real squares = 0;
    for (int column = 0; column < size; column++) {
        model_real part = 0, own = 0;
        for (long row = 0; row < size; row++) {
            part += (values[row] - mean[row]) * root[row * size + column];
            own += (values[row] - mean[row]) * to_blame[row * size + column];
        }
        squares += part * part;
        blame[column / (size / MODEL_CHANNELS)] += own * own;
    }
    return sqrtf(squares);
}

/* Averages a channel's four signals: its value, its change, and the sizes of that change and of its error. */
static inline void model_watch(model_series *series, int channel, model_real change, model_real error,
                               int is_unknown) {
    const model_real signals[4] = {series->values[channel], change, logf(fabsf(change) + MODEL_SMALLEST_SIZE),
                                   logf(fabsf(error) + MODEL_SMALLEST_SIZE)};
    int known = series->steps < MODEL_WASHOUT ? 1 : is_unknown ? 2 : 4; /* The others count as usual. */
    for (int kind = 0; kind < 4; kind++) {
        int at = kind * MODEL_CHANNELS + channel;
        model_real signal = kind < known ? model_scale(signals[kind], model_signal_scalers[at]) : 0;
        if (kind < 2) signal = asinhf(2 * signal) + 0.15f * signal;
        if (kind == 2 && change == 0 && series->signals[at] < MODEL_STUCK) signal *= 2;
        model_average(&series->signals[at], model_clip(signal, MODEL_LARGEST_SIGNAL), MODEL_STATE_TIMESCALE);
    }
}

/* The score of standardised values, which may be NAN. Channels that have just come back are unknown too. */
static inline model_real model_judge(model_state *state, const model_real *values, const int *is_unknown) {
    model_series *series = &state->series;
    model_real moves[MODEL_CHANNELS], changes[MODEL_CHANNELS], errors[MODEL_CHANNELS], levels[MODEL_CHANNELS];
    model_real signs[MODEL_SIGNS], *blame = state->blame;
    int unknowns = 0;
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        changes[channel] =
            series->steps ? (values[channel] - series->values[channel]) / model_usual_changes[channel] : 0;
        unknowns += is_unknown[channel];
    }
    if (unknowns && series->steps) model_bridge(state, is_unknown, changes);

    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        model_real before = series->values[channel], value = values[channel];
        if (isnan(value)) value = before + changes[channel] * model_usual_changes[channel];
        moves[channel] = series->window_steps ? value - before : 0;
        levels[channel] = series->values[channel] = value;
        errors[channel] = changes[channel] - series->expected[channel];
        model_watch(series, channel, changes[channel], errors[channel], is_unknown[channel]);
        if (series->steps < MODEL_WASHOUT) errors[channel] = model_of_errors[0][channel];
#if MODEL_SLOTS
        levels[channel] =
            state->is_timed ? value - model_usual_week[state->slot][channel] : model_of_levels[0][channel];
#endif
        /* A drifting channel that began too far out counts double. */
        if (model_drift_limits[channel][2] > 0 && state->drift[channel][3] == 0)
            levels[channel] += levels[channel] - model_of_levels[0][channel];
        blame[channel] = 1e-30f;
    }
    model_read_out(&series->predictor, changes, series->expected);

    model_real by_error = model_distance(errors, model_of_errors, MODEL_CHANNELS, blame);
    model_real by_state = model_distance(series->signals, model_of_states, 4 * MODEL_CHANNELS, blame);
    model_real by_level = model_distance(levels, model_of_levels, MODEL_CHANNELS, blame);
#if MODEL_WIDTHS
    for (int width = 0; width < MODEL_WIDTHS; width++)
        model_judge_shapes(series->shapes, width, series->window_steps, series->averages.lately > MODEL_STALE,
                           moves, signs + 2 + 2 * width, blame);
#else
    (void)moves;
#endif
    series->steps += series->steps <= MODEL_WASHOUT; /* Neither count ever overflows. */
    if (++series->window_steps == 2 * MODEL_CYCLE) series->window_steps = MODEL_CYCLE;
    return model_score(&series->averages, by_error, fmaxf(by_state, by_level), signs);
}

/* Takes a reading of each channel, and gives one score. A score above MODEL_THRESHOLD is an alarm. */
static inline void model_step(model_state *state, const float *readings, float *outputs) {
    model_real values[MODEL_CHANNELS], missed[MODEL_CHANNELS], silence = 0, total = 0;
    int resumes = state->skipped > 0 && !state->had_leapt; /* Leap after leap is a slower clock. */
    int is_unknown[MODEL_CHANNELS], is_back = 0, were_all_out = 1;
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        model_real value = model_standardise(readings[channel], channel), *gap = &state->gaps[channel];
        values[channel] = isnan(value) ? value : model_clip(value, MODEL_LARGEST_READING);
        is_unknown[channel] = isnan(value) || *gap > 0;
        is_back |= !isnan(value) && *gap > model_outages[channel];
        missed[channel] = state->skipped + *gap;
        were_all_out &= *gap > MODEL_OUTAGE;
        resumes |= !isnan(value) && *gap > MODEL_SILENCE * model_outages[channel];
        *gap = isnan(value) ? *gap + 1 : 0;
        silence = fmaxf(silence, *gap / (MODEL_SILENCE * model_outages[channel]));
    }
    if (resumes || (is_back && were_all_out)) {
        model_clear(&state->series, sizeof state->series);
        /* The slack of the drift has grown meanwhile, and its level rests on fewer readings. */
        for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
            state->drift[channel][1] += state->skipped * model_drift_limits[channel][3];
            state->drift[channel][3] = fmaxf(state->drift[channel][3] - missed[channel], 0);
        }
    }
    if (is_back) state->series.window_steps = 0; /* The windows hold guesses for long. */
#if MODEL_WIDTHS
    if (is_back) model_clear(state->series.shapes, sizeof state->series.shapes);
#endif
    for (int channel = 0; channel < MODEL_CHANNELS; channel++)
        values[channel] =
            model_without_drift(values[channel], model_drift_limits[channel], state->drift[channel]);
    model_real score = model_judge(state, values, is_unknown);

    /* A channel that has been silent for too long raises an alarm by itself. */
    int has_cause = silence <= 1 || score > MODEL_THRESHOLD, causes = has_cause;
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) total += state->blame[channel];
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        int is_silent = state->gaps[channel] > MODEL_SILENCE * model_outages[channel];
        state->blame[channel] = is_silent + has_cause * state->blame[channel] / total;
        causes += is_silent;
    }
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) state->blame[channel] /= causes;
    outputs[0] = (float)(silence > 1 ? fmaxf(score, silence * MODEL_THRESHOLD) : score);
    state->was_timed = state->is_timed;
    state->had_leapt = state->skipped > 0;
    state->skipped = 0;
    state->is_timed = 0;
}

/* The channel that is most to blame for the last step's score. */
static inline int model_blamed(const model_state *state) {
    int worst = 0;
    for (int channel = 0; channel < MODEL_CHANNELS; channel++)
        if (state->blame[channel] > state->blame[worst]) worst = channel;
    return worst;
}
