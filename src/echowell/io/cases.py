"""Read collections of time series: the .ts format of aeon and sktime, and the UCR archive's tables."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from echowell.errors import EchowellError
from echowell.io.case_values import WrittenCase, read_sequences, read_value
from echowell.io.delimited import NO_DELIMITER, find_delimiter, split_rows
from echowell.io.numbers import is_missing, is_number
from echowell.io.opening import STANDARD_INPUT, Paths, expand
from echowell.io.source import JSON_OPENING, Source, peek_source, quote, read_source

COMMENT_MARKS = ("#", "%")
PEEKED_LINES = 5
# A header such as "label,0,1,2" would otherwise pass for a case.
LABEL_HEADINGS = ("label", "class", "target")
# The same class is 1 in one of the archive's files and 1.0000000e+00 in another.
DECIMAL_LABEL = re.compile(r"-?\d+\.0+|-?\d\.\d+e\+0+\d")


@dataclass(frozen=True)
class Cases:
    """Sequences of shape (time, channels), with a label each, a regression target each, or neither."""

    sequences: list[NDArray[np.float64]]
    labels: list[str] | None
    targets: NDArray[np.float64] | None


def is_ts_file(path: Paths) -> bool:
    """Whether the file is in the .ts format. A pipe can still be read afterwards."""
    return _is_ts(_opening(path))


def holds_cases(path: Paths) -> bool:
    """Whether the file holds time-series cases rather than texts. A pipe can still be read afterwards."""
    source = _opening(path)
    if _is_ts(source):
        return True
    if JSON_OPENING.match(source.text):
        return False
    try:
        cases = _ucr_cases(replace(source, text="\n".join(source.lines[:PEEKED_LINES]), is_last=True))
    except EchowellError:
        return False
    first = next((case for case in cases if any(case.channels[0])), cases[0])
    values = [cell for cell in first.channels[0] if not is_missing(cell)]
    return " " not in first.answer and sum(map(is_number, values)) > max(1, len(values) / 2)


def read_cases(path: str | Path) -> Cases:
    """Read a .ts file or a UCR table (a label, then the values), or standard input for "-"."""
    source = read_source(path)
    if _is_ts(source):
        return _read_ts(source)
    cases = _ucr_cases(source)
    if len(cases) > 1 and cases[0].answer.casefold() in LABEL_HEADINGS:
        source.warn("a header was skipped", [cases.pop(0).line])
    return Cases(read_sequences(source, cases), _labels(source, cases, declared=[]), None)


def _opening(paths: Paths) -> Source:
    """The first block of the first file. A folder has none."""
    path = expand(paths)[0]
    return Source(path, "") if path != STANDARD_INPUT and Path(path).is_dir() else peek_source(path)


def _statements(source: Source) -> list[tuple[int, str]]:
    """The lines of a .ts file that are neither empty nor comments, with their numbers."""
    lines = enumerate(map(str.strip, source.lines), 1)
    return [(number, line) for number, line in lines if line and not line.startswith(COMMENT_MARKS)]


def _is_ts(source: Source) -> bool:
    # One "@" proves nothing: tweets begin with it too.
    opening = next((line for _, line in _statements(source) if line.lower() == "@data" or line[0] != "@"), "")
    return source.suffix == ".ts" or opening.lower() == "@data"


def _read_ts(source: Source) -> Cases:
    tags, body = _split_ts(source)
    enabled = {tag for tag, words in tags.items() if words and words[0].lower() == "true"}
    if "@relation" in tags:
        raise source.error("this is an ARFF file. Use the .ts or .tsv file of the same data set.")
    if "@timestamps" in enabled:
        raise source.error(
            "time stamps (@timeStamps true) are not supported. "
            "Resample each case to even steps and write the values alone."
        )
    cases = []
    for number, line in body:
        fields = line.split(":")
        answer = fields.pop().strip() if enabled & {"@classlabel", "@targetlabel"} else ""
        if not fields:
            raise source.error(f"{quote(line)} has no label or target. Add it after a colon.", number)
        cases.append(WrittenCase(number, [field.split(",") for field in fields], answer))
    sequences = read_sequences(source, cases)
    if "@targetlabel" in enabled:
        return Cases(sequences, None, _targets(source, cases))
    labels = _labels(source, cases, tags["@classlabel"][1:]) if "@classlabel" in enabled else None
    return Cases(sequences, labels, None)


def _split_ts(source: Source) -> tuple[dict[str, list[str]], list[tuple[int, str]]]:
    """The words after each tag, and the lines below `@data`."""
    statements = _statements(source)
    tags = {}
    for position, (number, line) in enumerate(statements, 1):
        tag, *words = line.split()
        if not tag.startswith("@"):
            raise source.error(f"{quote(line)} comes before the @data line. Add that line above it.", number)
        tags[tag.lower()] = words
        if tag.lower() == "@data" and statements[position:]:
            return tags, statements[position:]
    raise source.error("there are no cases. Write one a line, below a line that reads @data.")


def _ucr_cases(source: Source) -> list[WrittenCase]:
    delimiter = find_delimiter(source)
    cases = []
    for line, cells in split_rows(source, delimiter):
        # The archive's older files line up their columns with spaces.
        is_spaced = delimiter == NO_DELIMITER and " " in cells[0] and is_number(cells[0].split()[0])
        label, *values = cells[0].split() if is_spaced else cells
        if DECIMAL_LABEL.fullmatch(label):
            label = str(float(label)).removesuffix(".0")
        cases.append(WrittenCase(line, [values], label))
    return cases


def _labels(source: Source, cases: list[WrittenCase], declared: list[str]) -> list[str]:
    spellings = {label.casefold(): label for label in declared} | {label: label for label in declared}
    labels = []
    for line, _, label in cases:
        known = spellings.get(label) or spellings.get(label.casefold())
        if not label:
            raise source.error("the case has no label. Add one or delete the line.", line)
        if declared and not known:
            raise source.error(
                f"the label {quote(label)} is not listed after @classLabel. Correct either.", line
            )
        labels.append(known or label)
    return labels


def _targets(source: Source, cases: list[WrittenCase]) -> NDArray[np.float64]:
    for case in cases:
        if is_missing(case.answer):
            raise source.error("the case has no target. Add one or delete the line.", case.line)
    return np.array([read_value(source, case.line, case.answer) for case in cases])
