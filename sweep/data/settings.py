"""The `dataset` and `split` settings, and the checks that need no data."""

from dataclasses import dataclass, field
from pathlib import Path

from sweep.errors import InputError, suggest_names

DATASETS = ("cleveland", "combined", "combined_kaggle", "high_level", "file")
TASKS = ("binary", "multiclass", "regression")
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
MAX_FOLDS = 20


@dataclass
class DatasetSettings:
    """The table and its format. A key left null is inferred.

    A column is given by name, in any case and spacing, or by 0-based position.

    Attributes:
        name: `file`, `cleveland` (the default), `combined`, `combined_kaggle` or `high_level`.
            `dataset=` sets it.
        path: A CSV, TSV, Parquet or Excel file, relative to the working directory.
        target: The column to predict.
        task: `binary`, `multiclass` or `regression`. More than two distinct numbers mean
            regression, unless they are a `Categorical`.
        weight: A column of row weights, each at least 0.
        header: `false` for a file without a header.
        sheet: A workbook's sheet, by name or 0-based position; the largest by default.
        encoding: Any Python codec, such as `cp1251`.
        delimiter: `comma`, `semicolon`, `tab`, `pipe`, `space` or any one character.
        decimal: The decimal mark: `point` or `comma`.
        date_order: `dmy` or `mdy`, for dates such as 01/02/2024.
        last_year: The latest year that a two-digit year can mean.
        labels: `exact` keeps every spelling, and only a blank is missing. `merged` ignores case and
            treats `NA` as missing.
        ignore: Columns to leave out, as in `'dataset.ignore=[duration,notes]'`.
        numbers: Columns to use as numbers, even if a rule would exclude them.
        categories: Columns to use as categories, even if a rule would exclude them.
        dates: Columns to use as dates, even if a rule would exclude them.
    """

    name: str = "cleveland"
    path: str | None = None
    target: str | None = None
    task: str | None = None
    weight: str | None = None
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None
    labels: str | None = None
    ignore: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)


@dataclass
class SplitSettings:
    """How rows are divided between training, validation and test.

    Attributes:
        validation: The fraction of rows that scores each trial; 0.2 by default.
        test: The fraction of rows that only the exported model sees; 0.2 by default.
        seed: The split's seed, independent of the run's; 0 by default.
        twins: Whether duplicate rows stay in one subset: `auto` (the default), `together` or
            `apart`.
        column: A column of `train`, `validation` or `test`. Without `validation` rows, they are
            drawn from `train`.
        group: A column whose rows stay together, such as a patient's visits.
        folds: 2 to 20, for cross-validation outside the test set. At 0, the default, only an
            ensemble uses folds, and chooses their number.
        time: A column of dates or numbers to split by, or `none` to shuffle. By default, a date
            column that the rows are sorted by.
    """

    validation: float = 0.2
    test: float = 0.2
    seed: int = 0
    twins: str = "auto"
    column: str | None = None
    group: str | None = None
    folds: int = 0
    time: str | None = None

    @property
    def infers_time(self) -> bool:
        return not (self.time or self.column or self.group)


def check_data_settings(dataset: DatasetSettings, split: SplitSettings) -> None:
    """Reject settings that are invalid for any table."""
    check_choice("dataset.name", dataset.name, DATASETS)
    check_choice("dataset.task", dataset.task, TASKS)
    check_choice("dataset.decimal", dataset.decimal, ("point", "comma"))
    check_choice("dataset.date_order", dataset.date_order, ("dmy", "mdy"))
    check_choice("dataset.labels", dataset.labels, ("exact", "merged"))
    if dataset.last_year is not None and not 1100 <= dataset.last_year <= 9999:
        raise InputError(f"dataset.last_year must be a year such as 2030, not {dataset.last_year}")
    check_choice("split.twins", split.twins, ("auto", "together", "apart"))
    if dataset.delimiter and not (len(dataset.delimiter) == 1 and dataset.delimiter.isascii()):
        check_choice("dataset.delimiter", dataset.delimiter, tuple(DELIMITERS))
    try:
        "a".encode("utf-8" if dataset.encoding is None else dataset.encoding)
    except LookupError:
        raise InputError(f"dataset.encoding: {dataset.encoding!r} is not a known codec") from None
    if dataset.path is not None:
        check_file(Path(dataset.path))
    if not 0 <= split.test < 1:
        raise InputError(f"split.test must be at least 0 and below 1, not {split.test}")
    if split.folds != 0 and not 2 <= split.folds <= MAX_FOLDS:
        raise InputError(f"split.folds must be 0 (none) or 2 to {MAX_FOLDS}, not {split.folds}")
    if not split.folds and not 0 < split.validation < 1 - split.test:
        raise InputError(
            f"split.validation ({split.validation}) must be above 0 and, with split.test "
            f"({split.test}), leave rows to train on"
        )
    if not 0 <= split.seed < 2**32:
        raise InputError(f"split.seed must be from 0 to {2**32 - 1}, not {split.seed}")


def check_file(path: Path) -> Path:
    """Return `path` with `~` expanded, or raise if it is not a file."""
    path = path.expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a directory, not a file")
    if not path.is_file():
        siblings = sorted(file.name for file in path.parent.glob("*.*"))
        suggestion = f"; {suggest_names(path.name, siblings)}" if siblings else ""
        raise InputError(f"there is no file {path.absolute()}{suggestion}")
    return path


def check_choice(key: str, value: str | None, known: tuple[str, ...]) -> None:
    if value is not None and value not in known:
        raise InputError(f"{key}: {value!r} is not known; {suggest_names(str(value), known)}")
