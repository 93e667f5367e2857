"""Read a file of texts as a stream of tables: tell its format, and find its header."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, count, zip_longest
from pathlib import Path

from echowell.data import containers, delimited, size_limits
from echowell.data import source as sources
from echowell.data.cells import BATCH_ROWS, Values, as_cell
from echowell.data.delimited import NO_DELIMITER, SAMPLE_ROWS, Row, count_names, name_key, name_keys
from echowell.data.source import File, Source, quote
from echowell.data.table import COUNTER_NAMES, MOST_TITLE_ROWS, Table, fill_table

# The first of each wins over the rest, which are equals.
TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "utterance", "question", "query", "message", "comment"),
    *("content", "body", "tweet", "document", "phrase", "review text", "comment text"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "category", "intent", "sentiment", "target", "topic", "tag"),
    *("polarity", "coarse", "coarse label"),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
FOLDER_COLUMNS = ["file", "text", "label"]

TREC_LINE = re.compile(r"(?P<fine>(?P<coarse>[A-Z]+):[a-z_]+)(?:[^\S\t]+(?P<text>[^\t]*))?")
TREC_COLUMNS = ["text", "coarse", "fine"]
TREC_CLASSES = ("ABBR:", "DESC:", "ENTY:", "HUM:", "LOC:", "NUM:")
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?!\S)\s*")
# With a delimiter in it, as in __label__a,"some text", the word is rather two cells of a table.
CLEAR_FASTTEXT_LABEL = re.compile(r'(?<!\S)__label__[^\s,;|"]+(,?)(?!\S)')

# As a share of the rows. Among many texts, one may well be the word "text".
MOST_DISTINCT_LABELS = 0.8
# As a share of the rows. Plain sentences seldom agree so well in their numbers of commas.
LEAST_FULL_ROWS = 0.7
# In fewer rows, a label that occurs once is nothing unusual.
LEAST_ROWS_TO_JUDGE = 10
# Up to two words that do not read as a sentence or a number.
COLUMN_NAME = re.compile(r"(?:[^\W\d][\w.:-]*(?: [\w()]+)?)?")
ROW_NAME = re.compile(r"[\w.-]*\d")

Layout = tuple[list[Row], Row | None, list[Row]]


def read_tables(file: File, source: Source, labelled: bool) -> Iterator[Table]:
    """Tables that have rows, with the columns that the folders' names give. Raises if a cell is too long."""
    for table in (table for table in _tables(file, source, labelled) if len(table.lines)):
        for column in (column for column in table.columns if not isinstance(column, Values)):
            if len(longest := max(column, key=len)) > size_limits.LONGEST_CELL:
                raise table.error(size_limits.TOO_LONG, column.index(longest))
        added = [name for name in file.partition if name not in table.names]
        cells = [[file.partition[name]] * len(table.lines) for name in added]
        yield replace(table, names=[*table.names, *added], columns=[*table.columns, *cells])


def _tables(file: File, source: Source, labelled: bool) -> Iterator[Table]:
    options, schema = source.options, source.options.schema
    texts = name_keys(*options.text_column[:1], schema.name("text"), *TEXT_NAMES)
    others = options.label_column, options.weight_column, options.group_column, schema.name("label")
    names = texts | name_keys(*others, *LABEL_NAMES)
    if file.is_typed:
        yield containers.typed_table(source, file.content)
    elif file.path and file.is_folder:
        yield from _class_tables(replace(source, unit="file"), file.path)
    else:
        with file.open() as stream:
            if stream.peek().startswith(sources.PARQUET_MAGIC):
                yield from containers.parquet_tables(source, stream)
            elif stream.peek().startswith(sources.ZIP_MAGIC):
                source = replace(source, unit="row")
                yield from _lay_out(source, containers.workbook_rows(source, stream, texts), names)
            elif head := next(blocks := sources.decode_blocks(source, stream), None):
                yield from _text_tables(head, chain([head], blocks), texts, names, labelled)


def _text_tables(
    head: Source, blocks: Iterator[Source], texts: set[str], names: set[str], labelled: bool
) -> Iterator[Table]:
    """`names` are the keys of the names that mark a row as the header, and `texts` those for the texts."""
    if head.suffix in JSON_SUFFIXES or head.is_json:
        yield from containers.json_tables(blocks)
        return
    blocks = map(_whole_lines, blocks)
    has_header = bool(head.options.header_row) or has_text_header(head, texts)
    is_table = has_header or head.options.text_column or head.suffix in TABLE_SUFFIXES
    sample = [line.strip() for line in head.lines[:SAMPLE_ROWS] if line.strip()]
    if _is_trec(sample):
        yield from map(_trec_table, blocks)
    elif not has_header and _is_fasttext(sample, commas=not is_table):
        yield from map(_fasttext_table, blocks)
    elif not (is_table or labelled):
        yield from map(_plain_table, blocks)
    else:
        delimiter = delimited.find_delimiter(head, names)
        for table in _lay_out(head, delimited.stream_rows(blocks, delimiter), names):
            yield replace(table, delimiter="," if delimiter == NO_DELIMITER else delimiter)


def _whole_lines(block: Source) -> Source:
    if not block.is_last and not block.text.endswith("\n"):
        raise block.error(size_limits.TOO_LONG, block.first_line + block.text.count("\n"))
    return block


def _class_tables(source: Source, folder: Path) -> Iterator[Table]:
    """A row for each file. Its label is the name of the folder that it is in, below `folder`."""
    rows, size, numbers = list[Row](), 0, count(1)
    for entry in sources.listing(folder):
        for path in sources.listing(entry) if entry.is_dir() else [entry]:
            if path.is_dir():
                fix = f"Give the folder that holds the classes, which may be {entry}."
                raise source.error(f"{path} is a folder inside a class's folder. {fix}")
            text = sources.read_source(File.at(path), source.options).text
            name, label = path.relative_to(folder).as_posix(), "" if path == entry else entry.name
            rows.append(Row(next(numbers), [as_cell(name), text.strip(), as_cell(label)]))
            if (size := size + len(text)) > sources.BLOCK_SIZE or len(rows) == BATCH_ROWS:
                yield Table.of_rows(source, FOLDER_COLUMNS, rows)
                rows, size = [], 0
    yield Table.of_rows(source, FOLDER_COLUMNS, rows)


def _is_trec(sample: list[str]) -> bool:
    """Whether most lines read `COARSE:fine question`."""
    # A lone "URGENT:call me" is a text, not a pattern.
    if len(sample) == 1 and not sample[0].startswith(TREC_CLASSES):
        return False
    return sum(bool(TREC_LINE.fullmatch(line)) for line in sample) > len(sample) / 2


def _is_fasttext(sample: list[str], commas: bool) -> bool:
    """Whether most lines hold a word `__label__name`, which may end in a comma if `commas` is set."""
    found = [CLEAR_FASTTEXT_LABEL.findall(line) for line in sample]
    return sum(bool(ends) if commas else "" in ends for ends in found) >= max(1, len(found) / 2)


def _trec_table(block: Source) -> Table:
    rows = []
    for number, line in enumerate(block.lines, block.first_line):
        if match := TREC_LINE.fullmatch(line.strip()):
            rows.append(Row(number, [match[name] or "" for name in TREC_COLUMNS]))
        elif line.strip():
            raise block.error(f"{quote(line)} has no label. Write it as 'COARSE:fine question'.", number)
    return Table.of_rows(block, TREC_COLUMNS, rows, delimiter=None)


def _fasttext_table(block: Source) -> Table:
    rows = []
    for number, line in enumerate(block.lines, block.first_line):
        parts = FASTTEXT_LABEL.split(line)
        own = list(dict.fromkeys(parts[1::2]))
        rows.append(Row(number, ["".join(parts[::2]).strip(), as_cell(own) if own[1:] else "".join(own)]))
    return Table.of_rows(block, ["text", "label"], rows, delimiter=None)


def _plain_table(block: Source) -> Table:
    if block.first_line == 1 and all("\t" in line for line in block.lines):
        block.warn("every line holds a tab but was read as one text; --text-column picks a column", [1])
    rows = [Row(number, [line.strip()]) for number, line in enumerate(block.lines, block.first_line)]
    return Table.of_rows(block, ["text"], rows, delimiter=None)


def has_text_header(source: Source, names: Collection[str]) -> bool:
    """Whether text is a table with one of the keys `names` in its header, and not lines of prose."""
    first = [cell.strip(' "') for cell in re.split(f"[{delimited.DELIMITERS}]", source.lines[0])]
    if count_names(first, names) and _reads_as_names(first):
        return True
    rows = delimited.sample_rows(source.lines, delimited.find_delimiter(source, names))
    for index, cells in enumerate(rows[:MOST_TITLE_ROWS], 1):
        if len(cells) > 1 and count_names(cells, names):
            return sum(len(row) == len(cells) for row in rows[index:]) > LEAST_FULL_ROWS * len(rows[index:])
    return False


def _lay_out(source: Source, batches: Iterator[list[Row]], names: Collection[str]) -> Iterator[Table]:
    """A table for each batch. `names` are the keys of names that mark a row as the header."""
    rows: list[Row] = []
    for batch in batches:
        rows += batch
        if len(rows) >= SAMPLE_ROWS:
            break
    if not rows:
        return
    above, header, body = (_as_given if source.options.header_row else _as_found)(source, rows, names)
    source.warn("rows above the table were skipped", [row.line for row in above])
    if header and _lacks_first_name(header, body):
        header = Row(header.line, ["index", *header.cells])
    for batch in chain([body], batches):
        yield fill_table(source, header, rows[len(above)], batch)


def _as_given(source: Source, rows: list[Row], names: Collection[str]) -> Layout:
    """Of several header rows, the one with the most known names leads; all join where it repeats a name."""
    if (given := set(source.options.header_row)) == {0}:
        return [], None, rows
    levels = [row.cells for row in rows if row.line in given]
    if len(levels) < len(given):
        raise source.error(f"--header-row names a {source.unit} on which no row begins. Count from 1.")
    lead = max(levels, key=lambda cells: count_names(cells, names))
    joined = (" ".join(filter(None, parts)) for parts in zip_longest(*levels, fillvalue=""))
    cells = [name if name and lead.count(name) == 1 else own for name, own in zip_longest(lead, joined)]
    above = [row for row in rows if row.line < max(given) and row.line not in given]
    return above, Row(max(given), cells), [row for row in rows if row.line > max(given)]


def _as_found(source: Source, rows: list[Row], names: Collection[str]) -> Layout:
    """The rows above the table, its header and its body. A doubtful guess is reported."""
    named = _find_header(rows, names)
    full = (at for at, row in enumerate(rows[:MOST_TITLE_ROWS]) if not _is_title(row, rows[at + 1 :]))
    start = next(full, 0) if named is None else named
    top, *below = rows[start:]
    has_header = named is not None
    folded = [Row(line, list(map(str.casefold, cells))) for line, cells in below]
    if has_header and len(below) >= LEAST_ROWS_TO_JUDGE and _stands_out(folded[0], folded[2:]):
        fix = f"give --header-row both {top.line} and {below[0].line}"
        source.warn(f"a row was read as data; if it is part of the header, {fix}", [below[0].line])
    elif not has_header and below and not _recurs(top, below):
        has_header = len(top.cells) > 1 and _reads_as_names(top.cells)
        shown, role = ", ".join(map(quote, top.cells)), "the header" if has_header else "data"
        source.warn(f"{shown} was read as {role}; --header-row settles it", [top.line])
    return rows[:start], top if has_header else None, rows[start + has_header :]


def _find_header(rows: list[Row], names: Collection[str]) -> int | None:
    """The top row with the most of `names`, or else one of other names that stands out above the labels."""
    # One name is weak evidence: "question" or "review" is a label in many a file with no header.
    scores, is_past_data = {}, False
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        count, below = count_names(set(row.cells), names), rows[index + 1 :]
        is_past_data = is_past_data or (count < 2 and _recurs(row, below))
        if count > 1 and not (is_past_data and _recurs(row, rows[:index] + below)):
            scores[index] = count
        elif not is_past_data and (_reads_as_names(row.cells) or (count and not index)):
            is_judged = sum(map(bool, row.cells)) > 1 and (not index or len(below) >= LEAST_ROWS_TO_JUDGE)
            if count or (is_judged and _stands_out(row, below)):
                scores[index] = count
    return max(scores, key=scores.__getitem__, default=None)


def _reads_as_names(cells: list[str]) -> bool:
    return all(map(COLUMN_NAME.fullmatch, cells))


def _is_title(row: Row, below: list[Row]) -> bool:
    """Whether the row fills one cell, and that is no label."""
    return sum(map(bool, row.cells)) < 2 and not (len(row.cells) > 1 and _recurs(row, below))


def _columns_below(row: Row, below: list[Row]) -> Iterator[tuple[str, Counter[str]]]:
    """Each filled cell of the row, with the counts of the cells under it."""
    for index, cell in enumerate(row.cells):
        if cell:
            yield cell, Counter(later.cells[index] for later in below if index < len(later.cells))


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether one of the row's cells comes again in a column of labels, as a name would not."""
    columns = (column for cell, column in _columns_below(row, below) if cell in column)
    return any(len(column) <= MOST_DISTINCT_LABELS * (column.total() + 1) for column in columns)


def _stands_out(row: Row, below: list[Row]) -> bool:
    """Whether the row holds no label, above a column in which every value occurs more than once."""
    has_labels = any(any(column) and min(column.values()) > 1 for _, column in _columns_below(row, below))
    return has_labels and not _recurs(row, below)


def _lacks_first_name(header: Row, body: list[Row]) -> bool:
    """Whether every row begins with a name of its own that the header does not count, as R writes them."""
    numbered = 2 if name_key(header.cells[0]) in COUNTER_NAMES else 1
    if {len(row.cells) for row in body} != {len(header.cells) + 1} or not any(row.cells[-1] for row in body):
        return False
    return all(ROW_NAME.fullmatch(cell) for row in body for cell in row.cells[:numbered])
