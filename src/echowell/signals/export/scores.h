enum { MODEL_SIGNS = 2 + 2 * MODEL_WIDTHS };

typedef struct {
    model_real by_state, slow, fatigue, lately, still;
} model_averages;

static inline model_real model_average(model_real *average, model_real value, model_real timescale) {
    return *average += (value - *average) / timescale;
}

/* A scaler is a mean and a spread. */
static inline model_real model_scale(model_real value, const model_real *scaler) {
    return (value - scaler[0]) / scaler[1];
}

/* The score: the higher of a plain score, which sees a spike or a lasting shift, and the evidence of weaker
   signs. The first two signs are set here, and the others are those of the shapes. */
static inline model_real model_score(model_averages *averages, model_real by_error, model_real by_state,
                                     model_real *signs) {
    by_error = MODEL_LARGE * asinhf(by_error / MODEL_LARGE);
    by_state = model_average(&averages->by_state, fminf(by_state, MODEL_LARGE), MODEL_SCORE_TIMESCALE);
    signs[0] = fmaxf(by_state, by_error * powf(fminf(by_error, 1), 7));
    signs[1] = model_average(&averages->slow, signs[0], MODEL_SLOW_TIMESCALE);

    model_real plain = signs[0] / MODEL_THRESHOLD, evidence = 0;
    int is_odd = plain > 1;
    for (int sign = 0; sign < MODEL_SIGNS; sign++) {
        evidence +=
            model_sign_weights[sign] * asinhf(fmaxf(model_scale(signs[sign], model_sign_scalers[sign]), 0));
        if (sign == 2 || sign == 3) is_odd |= signs[sign] > 1;
    }
    evidence /= 1 + 5 * model_average(&averages->fatigue, evidence > 1, MODEL_FATIGUE_TIMESCALE);

    /* Once a fault that the plain score saw is over, the long windows that hold it raise no alarm. */
    model_average(&averages->lately, plain > 1 ? fminf(plain * plain, 12) : 0, 100);
    model_average(&averages->still, (model_real)is_odd, 10);
    if (averages->lately > 0.1f && averages->still < 0.15f) evidence /= powf(1 + powf(evidence, 8), 0.125f);
    return MODEL_THRESHOLD * fmaxf(fminf(powf(plain, 3), powf(plain, 0.2f)), evidence);
}
