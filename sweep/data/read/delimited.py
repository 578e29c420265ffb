"""Read delimited text files, such as CSV and TSV."""

import codecs
import csv
import io
import re
from collections import Counter
from functools import partial, reduce
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sweep.data import limits
from sweep.data.read.layout import Layout
from sweep.data.read.table import Table
from sweep.data.read.text import Cells
from sweep.data.settings import DELIMITERS, DatasetSettings
from sweep.errors import InputError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WINDOWS_CODE_PAGES = (f"cp{number}" for number in (874, 932, 949, *range(1250, 1258)))
CODE_PAGES = (*_WINDOWS_CODE_PAGES, "big5hkscs", "gb18030", "iso8859-2", "koi8-r")
# chardet's confidences. Below the first, only cp1252 is accepted. The second is that of noise.
_MIN_CONFIDENCE, _NOISE_CONFIDENCE = 0.2, 0.02
_NON_ASCII_WORD = re.compile(rb"(?<![0-9@-~])[0-9@-~]*+[\x80-\xff][0-9@-\xff]*")
_DETECTED_WORDS = 5000
_DETECTED_BYTES = 1 << 25
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 100
_SNIFFED_CHARACTERS = 12_000


def read_delimited(
    path: Path, dataset: DatasetSettings, layout: Layout
) -> tuple[Table, np.ndarray]:
    """Return every row as strings, and each row's field count."""
    data = path.read_bytes()
    line_count = (data.count(b"\n") or data.count(b"\r")) - 1
    limits.check_limit(line_count, limits.ROWS, "rows")
    encoding = codecs.lookup(dataset.encoding or _detect_encoding(path, data, layout)).name
    head = data[:_HEAD_BYTES].decode(encoding, errors="ignore").replace("\0", "")
    lines = io.StringIO(head.lstrip("\ufeff\r\n"), newline=None).readlines()
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty")
    delimiter, quote = _detect_dialect("".join(lines[:_HEAD_LINES])[:_SNIFFED_CHARACTERS], dataset)
    try:
        rows = islice(csv.reader(lines, delimiter=delimiter, quotechar=quote), _HEAD_LINES)
        widths = Counter(len(row) for row in rows if row)
        width = max(widths, key=lambda width: (width > 1, widths[width]))
        limits.check_shape(line_count, width)
        columns, field_counts = _parse_rows(data, width, encoding, delimiter, quote)
        if layout.every_row:
            is_empty = reduce(pc.and_, (cells.is_null() for cells in columns)).to_numpy()
            if is_empty.any():  # Arrow cannot distinguish a blank line from empty cells.
                file = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
                records = csv.reader(file, delimiter=delimiter, quotechar=quote)
                blank = [index for index, record in enumerate(records) if not record]
                field_counts[np.intersect1d(blank, np.flatnonzero(is_empty)).astype(int)] = 0
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read as {encoding} text ({str(error).splitlines()[0][:200]}); "
            "check its quotes, or set dataset.encoding"
        ) from error
    name = {value: key for key, value in DELIMITERS.items()}.get(delimiter, repr(delimiter))
    source, kept = f"{path.name} ({encoding}, {name}-separated)", np.ones(len(field_counts), bool)
    warnings = _check_quotes(columns, delimiter, width) if line_count >= len(kept) else ()
    code_page = encoding if encoding in CODE_PAGES else None
    table = Table((), columns, kept, source, delimiter, code_page=code_page, warnings=warnings)
    return table, field_counts


def _detect_encoding(path: Path, data: bytes, layout: Layout) -> str:
    """Return the encoding, unless another one is about as likely and gives other text."""
    sample = data[:_DETECTED_BYTES]
    if not (layout.code_pages or sample.isascii() or b"\0" in sample):
        # ASCII words say nothing of the code page, and would make any look like cp1252.
        words = islice(_NON_ASCII_WORD.finditer(sample), _DETECTED_WORDS)
        sample = b"".join(dict.fromkeys(word[0] + b" " for word in words))
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_DETECTED_BYTES,
        include_encodings=_UNICODE + (layout.code_pages or CODE_PAGES),
        no_match_encoding=None,
        compat_names=False,
    )
    scores = {name: result["confidence"] for result in results if (name := result["encoding"])}
    if (best := next(iter(scores), None)) is None:
        raise InputError(f"{path} is not a text, Parquet or Excel file, or needs dataset.encoding")
    if best in _UNICODE or layout.code_pages:
        return "utf-8" if best == "ascii" else best
    name = best if scores[best] >= _MIN_CONFIDENCE else "cp1252"
    threshold = max(_NOISE_CONFIDENCE, 0.9 * scores.get(name, 0))
    likely = [name, *(other for other, score in scores.items() if score >= threshold)]
    if scores.get(name, 0) < 1e-4 or len({sample.decode(e, "replace") for e in likely}) > 1:
        raise InputError(
            f"{path} is not UTF-8, and its code page may be {' or '.join(list(scores)[:3])}; "
            "set dataset.encoding (--encoding for prediction), or save the file as UTF-8"
        )
    return name


def _detect_dialect(text: str, dataset: DatasetSettings) -> tuple[str, str]:
    if dataset.delimiter:
        return DELIMITERS.get(dataset.delimiter, dataset.delimiter), '"'
    dialect = clevercsv.Detector().detect(text, delimiters=[",", ";", "\t", "|"])
    if dialect is None:
        raise InputError("cannot detect the column delimiter; set dataset.delimiter")
    return dialect.delimiter or ",", dialect.quotechar or '"'


def _parse_rows(
    data: bytes, width: int, encoding: str, delimiter: str, quote: str
) -> tuple[list[Cells], np.ndarray]:
    """Parse rows of `width` fields with Arrow, and the few ragged rows with `csv`."""
    skipped: dict[int, str] = {}

    def skip_row(row: pyarrow.csv.InvalidRow) -> str:
        skipped[row.number - 1] = row.text
        return "skip"

    types = {str(position): pa.string() for position in range(width)}
    columns = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # Arrow reports the number of a ragged row only when single-threaded.
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=1 << 24, column_names=list(types), encoding=encoding
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    ).columns
    ragged: list[list[str]] = []
    reader = partial(csv.reader, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    for index, text in skipped.items():
        try:
            ragged += reader([text], strict="\n" in text)
        except csv.Error as error:
            raise InputError(f"row {index + 1} opens a quote that is never closed") from error
    count = len(columns[0])
    offsets = np.array(list(skipped), int) - np.arange(len(ragged))
    order = np.insert(np.arange(count), offsets, count + np.arange(len(ragged)))
    field_counts = np.insert(np.full(count, width), offsets, [len(row) for row in ragged])
    limits.check_shape(len(order), field_counts.max())
    columns += [pa.chunked_array([pa.nulls(count, pa.string())])] * (field_counts.max() - width)
    # One column at a time, so that a large table is never in memory twice.
    for position, cells in enumerate(columns if ragged else ()):
        extra = [row[position] or None if position < len(row) else None for row in ragged]
        columns[position] = pa.chunked_array([*cells.chunks, extra], pa.string()).take(order)
    last = columns[width - 1][-1].as_py() or ""
    if last.endswith(("\n", "\r")) and last.count(delimiter) >= width - 1:
        raise InputError(f"row {len(order)} opens a quote that is never closed")
    return columns, field_counts


def _check_quotes(columns: list[Cells], delimiter: str, width: int) -> tuple[str, ...]:
    """Warn if two unmatched quotes in a column merge the rows between them into one cell."""
    for cells in columns:
        newlines = pc.count_substring(cells, "\n").fill_null(0).to_numpy()
        rows = np.flatnonzero(newlines)
        delimiters = pc.count_substring(cells.take(rows), delimiter).to_numpy()
        if len(rows) and (delimiters >= newlines[rows] * (width - 1)).all():
            return (f"A quoted cell in row {rows[0] + 1} contains whole rows; check its quotes.",)
    return ()
