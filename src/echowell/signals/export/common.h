/* The name of a channel, from 0. */
static inline const char *model_channel_name(int channel) { return model_channel_names[channel]; }

static inline void model_clear(void *memory, unsigned long bytes) {
    for (unsigned long at = 0; at < bytes; at++) ((unsigned char *)memory)[at] = 0;
}

static inline model_real model_clip(model_real value, model_real limit) {
    return fminf(fmaxf(value, -limit), limit);
}

static inline model_real model_dot(const model_real *left, const model_real *right, int count) {
    model_real total = 0;
    for (int at = 0; at < count; at++) total += left[at] * right[at];
    return total;
}

/* A reading in standard deviations from its mean, or NAN if it is missing. */
static inline model_real model_standardise(float reading, int channel) {
    for (int code = 0; code < MODEL_CODES; code++)
        if (reading == model_missing_codes[code]) return NAN;
    if (!isfinite(reading)) return NAN;
    /* The mean is in two parts, so that rounding it costs nothing. The limit keeps later sums finite. */
    model_real centred = (model_real)reading - model_means[channel][0] - model_means[channel][1];
    return model_clip(centred * model_scales[channel], 1e15f);
}
