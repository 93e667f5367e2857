"""What `info` says of a model's embedding, and its model card."""

from pathlib import Path

import pytest

from echowell import Reservoir, TextClassifier, load

OLD_MODELS = Path(__file__).parents[1] / "fixtures" / "models"


@pytest.mark.slow
def test_it_shows_the_revision_and_the_checksum(cli, minilm):
    load(OLD_MODELS / "text_minilm.esn").save("bundle.esn", bundle=True)
    plain, bundle = (cli("info --json", path).json for path in (OLD_MODELS / "text_minilm.esn", "bundle.esn"))
    assert (plain["bundled"], bundle["bundled"]) == (False, True)
    assert plain["embedding_checksum"] == bundle["embedding_checksum"] == minilm.digest
    assert plain["embedding_revision"] == bundle["embedding_revision"] == minilm.revision


def test_the_card_has_the_figures_and_keeps_users_text_as_text(cli):
    model = TextClassifier(embedding="hash", reservoir=Reservoir(20), random_state=0)
    texts = [f"{word} {number}" for number in range(6) for word in ("sun", "rain")]
    model.fit(texts, ["a|b\n# c", "<b>[x](y)"] * 6).save("model.esn", notes={"owner": "*Support*"})
    card = cli("info model.esn --card").out
    assert f"| held out accuracy | {model.held_out_accuracy_:.4g} |" in card
    assert r"| owner | \*Support\* |" in card
    assert r"| &lt;b>\[x\](y) | 1.000 | 1.000 | 1.000 | 6 |" in card
    assert r"| a\|b" in card
    assert "\n# c" not in card


@pytest.mark.parametrize("name", ["esn_regressor", "forecaster_direct", "sequence_regressor", "text_minilm"])
def test_a_released_model_has_a_card(cli, name):
    kind = type(load(path := OLD_MODELS / f"{name}.esn")).__name__
    assert f"This echowell `{kind}`" in cli("info --card", path).out
