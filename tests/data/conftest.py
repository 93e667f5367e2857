import pytest

from echowell import EchowellError, EchowellWarning


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(autouse=True)
def flags(request, monkeypatch):
    """Messages name settings as the command line spells them, unless a test asks for `own_spelling`."""
    if "own_spelling" not in request.fixturenames:
        for kind in EchowellError, EchowellWarning:
            monkeypatch.setattr(kind, "__str__", kind.spelt)


@pytest.fixture
def own_spelling():
    pass
