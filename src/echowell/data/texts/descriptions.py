"""Read what the labels mean: a table with a label and its description in each row."""

from echowell.data.source import ReadOptions, quote
from echowell.data.texts import stream_labelled_texts
from echowell.errors import EchowellError


def read_descriptions(path: str, options: ReadOptions) -> dict[str, str]:
    """The file may have any format of labelled texts, with the descriptions as its texts."""
    descriptions: dict[str, str] = {}
    for piece in stream_labelled_texts(path, preferred=("description", "label"), options=options):
        for label, text in zip(piece.labels, piece.texts, strict=True):
            if not isinstance(label, str) or descriptions.setdefault(label, text) != text:
                raise EchowellError(f"{path}: give the label {quote(str(label))} one row of its own")
    return descriptions
