typedef struct {
    model_reservoir reservoir;
    model_real inputs[MODEL_INPUTS]; /* Any outputs that are fed back, and then the last readings. */
} model_state;

/* Starts a new series. */
static inline void model_reset(model_state *state) {
    model_clear(state, sizeof *state);
    for (long unit = 0; unit < MODEL_UNITS; unit++) state->reservoir.units[unit] = model_settled[unit];
}

/* Takes a reading of each channel, and gives the predictions. A missing reading repeats the last one. */
static inline void model_step(model_state *state, const float *readings, float *outputs) {
    model_real results[MODEL_OUTPUTS];
    for (int channel = 0; channel < MODEL_CHANNELS; channel++) {
        model_real value = model_standardise(readings[channel], channel);
        if (!isnan(value)) state->inputs[MODEL_INPUTS - MODEL_CHANNELS + channel] = value;
    }
    model_read_out(&state->reservoir, state->inputs, results);
    for (int at = 0; at < MODEL_OUTPUTS; at++) {
#if MODEL_INPUTS > MODEL_CHANNELS
        state->inputs[at] = results[at] = fminf(fmaxf(results[at], model_bounds[0][at]), model_bounds[1][at]);
#endif
        outputs[at] = (float)(results[at] * model_output_spreads[at] + model_output_means[at]);
    }
}
