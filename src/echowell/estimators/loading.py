"""Opening a saved model."""

import os
from typing import Any

from echowell.embeddings.hash_embedding import HashEmbedding
from echowell.embeddings.onnx_encoder import OnnxEncoder
from echowell.embeddings.static_table import StaticTable
from echowell.embeddings.torch_encoder import TorchEncoder
from echowell.embeddings.word_vectors import WordVectors
from echowell.engine import Network, Origins
from echowell.errors import EchowellError
from echowell.estimators.classification import ClassReadout
from echowell.estimators.consistency import check_consistent
from echowell.estimators.forecast.design import Design, Plan
from echowell.estimators.forecast.forecast_layout import Continuation, Layout
from echowell.estimators.forecast.forecast_model import Ending, ForecastModel
from echowell.estimators.forecast.forecaster import Forecaster
from echowell.estimators.forecast.warp import Warp
from echowell.estimators.scaling import Scaler
from echowell.estimators.sequence.sequence_estimators import (
    SequenceClassifier,
    SequenceClassModel,
    SequenceRegressor,
    SequenceValueModel,
)
from echowell.estimators.sequence.sequence_features import SequenceFeatures
from echowell.estimators.stepwise.regressor import ESNRegressor
from echowell.estimators.stepwise.step_model import StepFeatures, StepModel
from echowell.estimators.text import TextClassifier
from echowell.estimators.text.ngram_model import NgramModel
from echowell.estimators.text.text_features import TextFeatures
from echowell.estimators.text.text_model import TextModel
from echowell.estimators.text.text_statistics import Sample, Summary
from echowell.modelfile.container import damaged, read_tree
from echowell.modelfile.schema import FAULTS, decode
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.readout.linear import Linear
from echowell.readout.split_statistics import SplitStatistics
from echowell.reservoir import Reservoir
from echowell.reservoir.stack import Stack

# The only classes that a file can make us build. Each checks its own fields as it is built.
SAVED_CLASSES = (
    *(Network, Reservoir, Stack, Linear, ClassReadout, Scaler),
    *(TextClassifier, TextModel, TextFeatures, NgramModel, Summary, Sample),
    *(HashEmbedding, OnnxEncoder, TorchEncoder, StaticTable, WordVectors),
    *(SequenceClassifier, SequenceRegressor, SequenceClassModel, SequenceValueModel, SequenceFeatures),
    *(ESNRegressor, StepModel, StepFeatures, SplitStatistics, GramAccumulator, QRAccumulator),
    *(Forecaster, ForecastModel, Design, Plan, Warp, Ending, Origins, Layout, Continuation),
)
MODELS = {
    TextClassifier: TextModel,
    SequenceClassifier: SequenceClassModel,
    SequenceRegressor: SequenceValueModel,
    ESNRegressor: StepModel,
    Forecaster: ForecastModel,
}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to this file. Loading runs no code from it."""
    return load_with_notes(path)[0]


def load_with_notes(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    tree = read_tree(path)
    if isinstance(tree, dict) and "progress" in tree:
        raise EchowellError(f"{path} is the checkpoint of an unfinished fit: repeat that fit to finish it")
    try:
        estimator = decode(tree["estimator"], {kind.__name__: kind for kind in SAVED_CLASSES})
        if not isinstance(estimator._model, MODELS[type(estimator)]):
            raise ValueError("it holds no fitted estimator")
        check_consistent(estimator._model)
        return estimator, dict(tree["notes"])
    except FAULTS as error:
        raise damaged(path, f"it is inconsistent, or needs a newer echowell ({error})") from error
