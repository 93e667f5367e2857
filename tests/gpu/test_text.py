import pytest
from numpy.testing import assert_allclose

from echowell import Reservoir, TextClassifier, load

TEXTS, LABELS = ["dog barks", "cat", "hot soup", "bread", "rain", ""], [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("units", "ridge"), [(4, 0.01), (12, "auto")], ids=["primal", "dual"])
def test_a_text_classifier_learns_what_it_does_on_the_cpu(device, units, ridge, tmp_path, monkeypatch):
    reservoir = Reservoir(units, connections=2)
    settings = {"embedding": "hash", "reservoir": reservoir, "ridge": ridge, "random_state": 0}
    expected = TextClassifier(**settings).fit(TEXTS, LABELS)
    probabilities, parts = expected.predict_proba(TEXTS), dict(expected.explain("hot dog"))

    with monkeypatch.context() as patch:
        patch.setattr("echowell.engine.cpu.driver.run", None)
        model = TextClassifier(device=device, **settings).fit(TEXTS, LABELS, like=expected)
        assert_allclose(model.predict_proba(TEXTS), probabilities, atol=1e-3)
        assert dict(model.explain("hot dog")) == pytest.approx(parts, abs=1e-3)

    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.device == "cpu"
    assert_allclose(loaded.predict_proba(TEXTS), probabilities, atol=1e-3)
