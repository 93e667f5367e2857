"""JSON Lines, and JSON arrays, read a block at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from echowell.data import size_limits
from echowell.data.cells import as_cell
from echowell.data.source import Source, quote
from echowell.data.table import Table

# With the fence of a Markdown code block.
BETWEEN_VALUES = re.compile(r"[\s,]*(?:```\w*\s*)?")
ROWS_WANTED = 'Write an object for each row, such as {"text": "Fine", "label": "pos"}.'


def json_tables(blocks: Iterable[Source]) -> Iterator[Table]:
    """The columns are the keys that occur in the first block."""
    names: list[str] = []
    for block, values in _values(blocks):
        if not names and block.is_last and len(values) == 1:
            values = [(values[0][0], row) for row in _unwrapped(values[0][1])]
        if not values:
            continue
        rows = [_as_row(block, line, value) for line, value in values]
        lines, keys = [line for line, _ in values], dict.fromkeys(key for row in rows for key in row)
        if not (names := names or list(keys)):
            raise block.error(f"the objects are empty. {ROWS_WANTED}")
        if late := keys.keys() - names:
            rule = "keys that are not in the first rows were left out"
            block.warn(rule, [line for line, row in zip(lines, rows, strict=True) if row.keys() & late])
        columns = [[as_cell(row.get(name)) for row in rows] for name in names]
        yield Table(block, [as_cell(name) for name in names], [*columns], lines)


def _values(blocks: Iterable[Source]) -> Iterator[tuple[Source, list[tuple[int, Any]]]]:
    """The values that end in each block, with their lines. Those of an array come one by one."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, line, in_array = "", 1, False
    for block in blocks:
        text, position, counted = text + block.text, 0, 0
        values = []
        while (position := BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, position), position
            if text[position] == ("]" if in_array else "["):
                in_array, position = not in_array, position + 1
                continue
            try:
                value, position = decode(text, position)
            except (ValueError, RecursionError) as error:
                if not block.is_last and len(text) - position <= size_limits.LONGEST_CELL:
                    break
                raise block.error(_problem(text[position:], error, block.is_last), line) from None
            values.append((line, value))
        line, text = line + text.count("\n", counted, position), text[position:]
        if block.is_last and in_array:
            raise block.error("the JSON array is not closed. Check that the data was saved in full.")
        yield block, values


def _problem(text: str, error: Exception, is_last: bool) -> str:
    reason = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else "too deep or long"
    otherwise = "" if is_last else f" Or else {size_limits.TOO_LONG}"
    shown = quote(text.partition("\n")[0])
    return f"{shown} is not valid JSON ({reason}). {ROWS_WANTED}{otherwise}"


def _unwrapped(value: Any) -> list[Any]:
    """The rows in a file of one object: {"data": [rows]}, or one of the layouts that pandas writes."""
    match value:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case {"data": dict(), "annotations": list()}:
            return [value]
    parts = list(value.values()) if isinstance(value, dict) else []
    lists = [part for part in parts if isinstance(part, list) and part]
    if len(lists) == 1 and isinstance(lists[0][0], dict) and "text" not in value:
        return lists[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        is_by_row = all(map(str.isdigit, value)) and not all(map(str.isdigit, parts[0]))
        return parts if is_by_row else [{name: value[name][key] for name in value} for key in parts[0]]
    if parts and len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    return [value]


def _as_row(block: Source, line: int, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise block.error(f"{quote(as_cell(value) or 'null')} is not an object. {ROWS_WANTED}", line)
    if "annotations" in value and isinstance(value.get("data"), dict):
        return {"id": value.get("id"), **value["data"], **dict(_choices(value["annotations"]))}
    return value


def _choices(value: Any) -> Iterator[tuple[str, Any]]:
    """The questions and answers among a Label Studio task's annotations, less those that were cancelled."""
    match value:
        case {"from_name": str(name), "value": {"choices": list(chosen)}}:
            yield name, chosen[0] if len(chosen) == 1 else chosen
        case {"result": list(parts)} if not value.get("was_cancelled"):
            yield from _choices(parts)
        case list():
            yield from chain.from_iterable(map(_choices, value))
