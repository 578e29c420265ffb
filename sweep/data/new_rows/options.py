"""Options for the rows to predict, where neither the run nor the cells determine a format."""

from dataclasses import dataclass, field, fields
from typing import Any

from sweep.data.settings import DatasetSettings, SplitSettings, check_choice, check_data_settings


def _define_option(description: str, **parsing: Any) -> Any:
    return field(default=None, metadata={"help": description, **parsing})


@dataclass(frozen=True)
class ParseOptions:
    """Each is a keyword of `predict` and an option of `python -m sweep.predict`."""

    decimal: str | None = _define_option(
        "the decimal mark in 1,234 and 1.234", choices=("point", "comma")
    )
    date_order: str | None = _define_option("the order in 3/4/2024", choices=("dmy", "mdy"))
    last_year: int | None = _define_option("the latest year that two digits can mean", type=int)
    percent: str | None = _define_option(
        "whether 15%% is written 15 or 0.15 where it has no sign", choices=("points", "fraction")
    )
    new_labels: bool | None = _define_option(
        "accept a column in which every label is new", action="store_true"
    )
    sheet: str | None = _define_option("a workbook's sheet")
    delimiter: str | None = _define_option("one character, or comma, semicolon, tab, pipe or space")
    encoding: str | None = _define_option("the file's text encoding")

    def __post_init__(self) -> None:
        for option in fields(self):
            if known := option.metadata.get("choices"):
                check_choice(option.name, getattr(self, option.name), known)
        file = DatasetSettings(
            encoding=self.encoding, delimiter=self.delimiter, last_year=self.last_year
        )
        check_data_settings(file, SplitSettings())
