/* The reservoir: x = (1 - leak) x + leak f(W x + W_in u + bias), one layer after another. */
typedef struct {
    model_real units[MODEL_UNITS];
    model_real targets[MODEL_UNITS];
} model_reservoir;

static inline model_real model_activate(int layer, model_real drive) {
    switch (model_activations[layer]) {
    case 0: return tanhf(drive);
    case 1: return drive;
    case 2: return fmaxf(drive, 0);
    default: return (1 + tanhf(drive / 2)) / 2;
    }
}

/* Takes one step, and gives the readout of the new state and the inputs. */
static inline void model_read_out(model_reservoir *reservoir, const model_real *inputs, model_real *results) {
    model_real *units = reservoir->units;
    for (int layer = 0; layer < MODEL_LAYERS; layer++) {
        long first = model_layer_bounds[layer], end = model_layer_bounds[layer + 1];
        for (long unit = first; unit < end; unit++) {
            model_real drive = model_bias[unit] + model_dot(model_input_weights[unit], inputs, MODEL_INPUTS);
            for (long at = model_row_bounds[unit]; at < model_row_bounds[unit + 1]; at++)
                drive += model_recurrent_weights[at] * units[model_columns[at]];
            reservoir->targets[unit] = model_activate(layer, drive);
        }
        for (long unit = first; unit < end; unit++)
            units[unit] += model_leak[unit] * (reservoir->targets[unit] - units[unit]);
    }
    for (int at = 0; at < MODEL_READOUTS; at++)
        results[at] = model_intercept[at] + model_dot(model_readout[at], units, MODEL_UNITS) +
                      model_dot(model_readout[at] + MODEL_UNITS, inputs, MODEL_INPUTS);
}
