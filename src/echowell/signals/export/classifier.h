typedef struct {
    model_reservoir reservoir;
    model_real inputs[2 * MODEL_CHANNELS]; /* The last readings, and then how much each moved. */
    model_real belief[MODEL_OUTPUTS];
    int has_started;
} model_state;

/* Starts a new series. */
static inline void model_reset(model_state *state) {
    model_clear(state, sizeof *state);
    for (int label = 0; label < MODEL_OUTPUTS; label++) state->belief[label] = model_prior[label];
}

static inline void model_softmax(const model_real *scores, model_real sharpness, model_real *shares) {
    model_real top = scores[0], total = 0;
    for (int label = 0; label < MODEL_OUTPUTS; label++) top = fmaxf(top, scores[label]);
    for (int label = 0; label < MODEL_OUTPUTS; label++)
        total += shares[label] = expf(sharpness * (scores[label] - top));
    for (int label = 0; label < MODEL_OUTPUTS; label++) shares[label] /= total;
}

/* Takes a reading of each channel, and gives each label's probability. A missing reading repeats the last
 * one. */
static inline void model_step(model_state *state, const float *readings, float *outputs) {
    model_real scores[MODEL_OUTPUTS], probabilities[MODEL_OUTPUTS];
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        model_real before = state->inputs[channel], value = model_standardise(readings[channel], channel);
        if (isnan(value)) value = before;
        model_real change = state->has_started ? (value - before) / model_usual_changes[channel] : 0;
        state->inputs[channel] = value;
        state->inputs[MODEL_CHANNELS + channel] = asinhf(fabsf(change) / MODEL_SMALL_CHANGE) - 1;
    }
    state->has_started = 1;
    model_read_out(&state->reservoir, state->inputs, scores); /* It holds the vote of both heads. */

    /* Smoothing: a label is likelier if it tends to follow those believed at the step before. */
    for (int label = 0; label < MODEL_OUTPUTS; label++) {
        model_real expected = model_dot(model_arrivals[label], state->belief, MODEL_OUTPUTS);
        scores[label] +=
            MODEL_STICKINESS * logf(expected) + (1 - MODEL_STICKINESS) * logf(model_prior[label]);
    }
    model_softmax(scores, 1, state->belief);
    model_softmax(scores, MODEL_SHARPNESS, probabilities);
    for (int label = 0; label < MODEL_OUTPUTS; label++) outputs[label] = (float)probabilities[label];
}

/* The likeliest label, from the outputs of a step. */
static inline const char *model_label(const float *outputs) {
    int best = 0;
    for (int label = 0; label < MODEL_OUTPUTS; label++)
        if (outputs[label] > outputs[best]) best = label;
    return model_output_names[best];
}
