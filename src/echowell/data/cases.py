"""Read collections of time series: the .ts format of aeon and sktime, and the UCR archive's tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from echowell.data.delimited import NO_DELIMITER, find_delimiter, stream_rows
from echowell.data.examples import Piece
from echowell.data.numbers import LARGEST, check_codes, is_missing, is_number
from echowell.data.schema import Settings
from echowell.data.source import File, Source, quote, read_source
from echowell.errors import EchowellError

PEEKED_LINES = 5
# A header such as "label,0,1,2" would otherwise pass for a case.
LABEL_HEADINGS = ("label", "class", "target")
# The same class is 1 in one of the archive's files and 1.0000000e+00 in another.
DECIMAL_LABEL = re.compile(r"-?\d+\.0+|-?\d\.\d+e\+0+\d")
TSF_TAGS = re.compile(r"^@attribute .*\n@(?:frequency|horizon|missing|equallength) ", re.MULTILINE)


class _Case(NamedTuple):
    line: int
    channels: list[list[str]]
    answer: str


def holds_cases(source: Source) -> bool:
    """Whether a file that begins like this holds time-series cases rather than texts."""
    if is_tagged(source) or source.is_json:
        return is_tagged(source)
    try:
        cases = _ucr_cases(replace(source, text="\n".join(source.lines[:PEEKED_LINES]), is_last=True))
    except EchowellError:
        return False
    first = next((case for case in cases if any(case.channels[0])), cases[0])
    values = [cell for cell in first.channels[0] if not is_missing(cell)]
    return " " not in first.answer and sum(map(is_number, values)) > max(1, len(values) / 2)


def read_cases(file: File, options: Settings, labelled: bool) -> Piece:
    """Read a .ts file or a UCR table (a label, then the values). A missing value stays NaN."""
    source = read_source(file, options)
    schema, is_table = options.schema, not is_tagged(source)
    cases, labels = _read_ucr(source) if is_table else _read_ts(source)
    sequences, channels = _sequences(source, cases), len(cases[0].channels)
    if schema.channels not in (None, channels):
        problem = f"{file.name} has cases of {channels} channel(s), and the model reads {schema.channels}"
        raise EchowellError(f"{problem}: pass a file with the channels of the training file")
    found = options.found((), channels=channels)
    if not labelled:
        return Piece(found, sequences, skipped=labels if is_table else None)
    if labels is None or isinstance(labels, np.ndarray) != schema.learns_numbers:
        missing = "numeric targets" if schema.learns_numbers else "class labels"
        fix = "pass a file that has them, or use `echowell predict`"
        raise EchowellError(f"{file.name} has no {missing}: {fix}")
    return Piece(found, sequences, labels)


def is_tagged(source: Source) -> bool:
    """Whether the text has tags and then @data, as .ts, .tsf and ARFF do. Tweets too may begin with "@"."""
    opening = next((line for _, line in _statements(source) if line.lower() == "@data" or line[0] != "@"), "")
    return source.suffix in (".ts", ".tsf") or opening.lower() == "@data"


def split_tags(source: Source) -> tuple[dict[str, list[str]], list[tuple[int, str]]]:
    """The words after each tag, and the numbered lines below `@data`."""
    tags, statements = {}, _statements(source)
    for _, line in takewhile(lambda statement: statement[1].startswith("@"), statements):
        tag, *words = line.split()
        tags[tag.lower()] = words
        if tag.lower() == "@data" and (body := list(statements)):
            return tags, body
    raise source.error("there are no cases below the tags. Write the tags, then @data, then one case a line.")


def _statements(source: Source) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, source.lines), 1)
    return ((number, line) for number, line in lines if line and not line.startswith(("#", "%")))


def _read_ts(source: Source) -> tuple[list[_Case], Any]:
    """The cases, with a list of labels, an array of targets, or None."""
    tags, body = split_tags(source)
    enabled = {tag for tag, words in tags.items() if words and words[0].lower() == "true"}
    if source.suffix == ".tsf" or TSF_TAGS.search(source.text):
        raise source.error("this is a .tsf file, of series to forecast. Use `echowell forecast`.")
    if "@relation" in tags or "@timestamps" in enabled:
        raise source.error("ARFF and time stamps are not read. Write a .ts file of values at even steps.")
    cases, has_answers = [], enabled & {"@classlabel", "@targetlabel"}
    for number, line in body:
        # aeon ends a case with a colon even if no label follows.
        *fields, answer = (line if has_answers else line.removesuffix(":") + ":").split(":")
        if not fields:
            raise source.error(f"{quote(line)} has no label or target. Add it after a colon.", number)
        cases.append(_Case(number, [field.split(",") for field in fields], answer.strip()))
    if "@targetlabel" not in enabled:
        return cases, _labels(source, cases, tags["@classlabel"][1:]) if has_answers else None
    for case in cases:
        if is_missing(case.answer):
            raise source.error("the case has no target. Add one or delete the line.", case.line)
    return cases, np.array([_value(source, case.line, case.answer) for case in cases])


def _read_ucr(source: Source) -> tuple[list[_Case], Any]:
    cases = _ucr_cases(source)
    if len(cases) > 1 and cases[0].answer.casefold() in LABEL_HEADINGS:
        source.warn("a header was skipped", [cases.pop(0).line])
    return cases, _labels(source, cases, declared=[])


def _ucr_cases(source: Source) -> list[_Case]:
    cases, delimiter = [], find_delimiter(source)
    for line, cells in next(stream_rows([source], delimiter), []):
        # The archive's older files line up their columns with spaces.
        is_spaced = delimiter == NO_DELIMITER and " " in cells[0] and is_number(cells[0].split()[0])
        label, *values = cells[0].split() if is_spaced else cells
        if DECIMAL_LABEL.fullmatch(label):
            label = str(float(label)).removesuffix(".0")
        cases.append(_Case(line, [values], label))
    if not cases:
        raise source.no_rows()
    return cases


def _labels(source: Source, cases: list[_Case], declared: list[str]) -> list[str]:
    spellings = {label.casefold(): label for label in declared} | {label: label for label in declared}
    for line, _, label in cases:
        if not label:
            raise source.error("the case has no label. Add one or delete the line.", line)
        if declared and label.casefold() not in spellings:
            raise source.error(f"the label {quote(label)} is not listed after @classLabel. Add it.", line)
    return [spellings.get(label) or spellings.get(label.casefold(), label) for _, _, label in cases]


def _sequences(source: Source, cases: list[_Case]) -> list[Any]:
    """Each case as (time, channels), less the padding at its end."""
    sequences, first, masked = [], cases[0], source.options.found(()).masked
    for line, channels, _ in cases:
        if len(channels) != len(first.channels):
            problem = f"{len(channels)} channels, where line {first.line} has {len(first.channels)}"
            raise source.error(f"{problem}. Give every case the same channels, separated by colons.", line)
        if (least := min(map(len, channels))) < (most := max(map(len, channels))):
            raise source.error(f"the channels have from {least} to {most} values. Pad them with '?'.", line)
        sequence = np.column_stack([[_value(source, line, cell) for cell in cells] for cells in channels])
        if not (known := ~np.isnan(sequence)).any(axis=0).all():
            raise source.error("the case has a channel with no values. Delete the line.", line)
        sequences.append(masked(sequence[: np.flatnonzero(known.any(axis=1))[-1] + 1]))
    lines = np.repeat([case.line for case in cases], list(map(len, sequences)))
    for channel in np.concatenate(sequences).T:
        check_codes(source, channel, lines, "the cases")
    return sequences


def _value(source: Source, line: int, cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = np.nan if is_missing(cell.strip()) else np.inf
    if abs(value) > LARGEST:
        raise source.error(f"{quote(cell)} is not a finite number. Write -1.5, say, or ? if missing.", line)
    return value
