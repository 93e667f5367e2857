enum { MODEL_SIGNS = 2 + 2 * MODEL_WIDTHS };

typedef struct {
    model_real by_state, slow, steady, fatigue, lately, still;
} model_averages;

static inline model_real model_average(model_real *average, model_real value, model_real timescale) {
    return *average += (value - *average) / timescale;
}

/* A scaler is a mean and a spread. */
static inline model_real model_scale(model_real value, const model_real *scaler) {
    return (value - scaler[0]) / scaler[1];
}

/* The highest of a plain score, which sees a spike or a shift; a steady score, which sees a mild fault that
   lasts; and the evidence of weaker signs. The first two signs are set here. The others are the shapes'. */
static inline model_real model_score(model_averages *averages, model_real by_error, model_real by_state,
                                     model_real *signs) {
    by_error = MODEL_LARGE * asinhf(by_error / MODEL_LARGE);
    by_state = model_average(&averages->by_state, fminf(by_state, MODEL_LARGE), MODEL_SCORE_TIMESCALE);
    signs[0] = fmaxf(by_state, by_error * powf(fminf(by_error, 1), 7));
    signs[1] = model_average(&averages->slow, signs[0], MODEL_SLOW_TIMESCALE);

    model_real plain = signs[0] / MODEL_THRESHOLD, evidence = 0, by_shape = 0;
    for (int sign = 0; sign < MODEL_SIGNS; sign++) {
        const model_real *scaler = model_sign_scalers[sign];
        evidence += scaler[2] * asinhf(fmaxf(model_scale(signs[sign], scaler), 0));
        if (sign == 2 || sign == 3) by_shape = fmaxf(by_shape, signs[sign]);
    }
    evidence /= 1 + 5 * model_average(&averages->fatigue, evidence > 1, MODEL_FATIGUE_TIMESCALE);

    /* Once a fault that the plain score saw is over, the long windows that hold it raise no alarm. */
    model_average(&averages->lately, plain > 1 ? fminf(plain * plain, 12) : 0, 100);
    model_average(&averages->still, fmaxf(plain, by_shape) > 1, 10);
    if (averages->lately > MODEL_STALE && averages->still < 0.15f)
        evidence /= powf(1 + powf(evidence, 8), 0.125f);

    model_real odd = fmaxf(by_state, MODEL_STEADY_SHAPE * by_shape) / MODEL_LASTING;
    model_average(&averages->steady, fminf(odd, MODEL_LARGEST_STEADY), MODEL_SLOW_TIMESCALE);
    plain = fmaxf(plain, powf(fminf(odd, averages->steady), 3));
    return MODEL_THRESHOLD * fmaxf(fminf(powf(plain, 3), powf(plain, 0.2f)), evidence);
}
