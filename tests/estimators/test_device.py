import numpy as np
import pytest

from echowell import EchowellError, ESNRegressor, Forecaster, SequenceClassifier, SequenceRegressor

CASES, ANSWERS = np.sin(np.arange(120.0)).reshape(30, 4), np.arange(30) % 2


@pytest.mark.parametrize(
    ("kind", "training", "calls"),
    [
        (SequenceClassifier, (CASES, ANSWERS), {"predict": [CASES], "predict_proba": [CASES]}),
        (SequenceRegressor, (CASES, ANSWERS), {"predict": [CASES]}),
        (ESNRegressor, (CASES, ANSWERS), {"predict": [CASES], "partial_fit": [CASES, ANSWERS]}),
        (Forecaster, (CASES[:, 0],), {"forecast": [], "forecast_interval": []}),
    ],
)
def test_fitting_and_predicting_go_to_the_device(kind, training, calls):
    model = kind(reservoir="passthrough").fit(*training).set_params(device="abacus")
    for method, arguments in {"fit": training, **calls}.items():
        with pytest.raises(EchowellError, match="device must be 'cpu', 'cuda' or 'cuda:N'; got 'abacus'"):
            getattr(model, method)(*arguments)
