"""Variants of a file give the clean file's result, or an error that names the cause."""

import contextlib
import csv
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

from sweep.data import limits
from sweep.data.apply import encode_table
from sweep.data.read import delimited
from sweep.errors import InputError


def to_csv_text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def insert_line(frame, index, line):
    lines = to_csv_text(frame).splitlines()
    lines.insert(index, line)
    return "\n".join(lines) + "\n"


def format_dates(frame, pattern):
    return to_csv_text(frame.assign(joined=pd.to_datetime(frame.joined).dt.strftime(pattern)))


def format_balance(frame, formatter, **options):
    return to_csv_text(frame.assign(balance=frame.balance.map(formatter)), **options)


VARIANTS = {
    "clean": to_csv_text,
    "semicolons and decimal commas": lambda t: to_csv_text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: to_csv_text(t, decimal=","),
    "tabs": lambda t: to_csv_text(t, sep="\t"),
    "pipes": lambda t: to_csv_text(t, sep="|"),
    "all quoted": lambda t: to_csv_text(t, quoting=csv.QUOTE_ALL),
    "space after the delimiter": lambda t: re.sub(r",(?! )", ", ", to_csv_text(t)),
    "bom": lambda t: to_csv_text(t).encode("utf-8-sig"),
    "cp1252": lambda t: to_csv_text(t).encode("cp1252"),
    "utf-16": lambda t: to_csv_text(t, sep="\t").encode("utf-16"),
    "separate accents": lambda t: unicodedata.normalize("NFD", to_csv_text(t)),
    "crlf": lambda t: to_csv_text(t).replace("\n", "\r\n"),
    "cr": lambda t: to_csv_text(t).replace("\n", "\r"),
    "nul padding": lambda t: to_csv_text(t).replace("New York", "New York\0\0"),
    "blank rows": lambda t: "\n" + insert_line(t, 5, "\n  \n,,,,,,") + "\n,,,,,,\n",
    "title": lambda t: "Customers, 2024\n\n" + to_csv_text(t),
    "padded title": lambda t: "Customers,,,,,,\n,,,,,,\n" + to_csv_text(t),
    "sep line": lambda t: "sep=;\n" + to_csv_text(t, sep=";"),
    "group names": lambda t: "Who,,Money,Life,Place,,Result\n" + to_csv_text(t),
    "units": lambda t: insert_line(t, 1, ",,$,years,,,"),
    "repeated header": lambda t: insert_line(t, 40, ",".join(t.columns)),
    "total and remark": lambda t: (
        to_csv_text(t) + f"Total,,{t.balance.sum():.1f},{t.age.sum()},,,41\nSource: our books\n"
    ),
    "trailing comma": lambda t: to_csv_text(t).replace("\n", ",\n"),
    "trailing comma on the data": lambda t: (
        to_csv_text(t).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "trailing comma on the header": lambda t: to_csv_text(t).replace("\n", ",\n", 1),
    "index column": lambda t: t.to_csv(),
    "names in capitals": lambda t: to_csv_text(t.rename(columns=lambda name: f" {name.upper()} ")),
    "labels in any case": lambda t: (
        to_csv_text(t).replace("Yes", " YES ", 3).replace("York", "york.", 2)
    ),
    "columns reversed": lambda t: to_csv_text(t[t.columns[::-1]]),
    **{
        f"missing as {w!r}": lambda t, w=w: to_csv_text(t, na_rep=w)
        for w in (" ", "?", "NA", "-", "#N/A")
    },
    "thousands commas": lambda t: format_balance(t, "{:,.2f}".format),
    "thousands points": lambda t: format_balance(
        t, lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,")), sep=";", decimal=","
    ),
    "accounting": lambda t: format_balance(
        t, lambda n: f"${n:,.2f}" if n >= 0 else f"(${-n:,.2f})"
    ),
    "unit": lambda t: format_balance(t, "{} CHF".format),
    **{
        f"dates as {pattern}": lambda t, pattern=pattern: format_dates(t, pattern)
        for pattern in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%B %d, %Y", "%Y-%m-%dT02:00+02:00")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_saved_variant_equals_the_frame(variant, people, prepare_table, save_file):
    path = save_file(VARIANTS[variant](people))
    clean, read = prepare_table(people), prepare_table(path)
    assert read.fingerprint == clean.fingerprint
    assert read.encoding.classes == ("No", "Yes")
    assert read.warnings == []
    np.testing.assert_array_equal(read.train.x, clean.train.x)
    expected = encode_table(clean.encoding, people)
    if variant == "blank rows":  # Each of its two rows of empty cells gets a prediction.
        expected = np.insert(
            expected, [4, 80], encode_table(clean.encoding, people[:0].reindex([0])), 0
        )
    np.testing.assert_array_equal(encode_table(read.encoding, path), expected)
    if variant not in ("units", "unit"):  # Prediction rejects an unseen unit.
        order = read.encoding.readings[-1].date_order or None
        np.testing.assert_array_equal(
            encode_table(clean.encoding, path, date_order=order), expected
        )


@pytest.mark.parametrize("width", [2, 3, 7])
def test_export_details_are_skipped_however_narrow_the_table(
    width, people, prepare_table, save_file
):
    table = people.iloc[:, -width:]
    path = save_file("Exported,today\nBy,Ann\nRows,80\n" + to_csv_text(table))
    assert prepare_table(path).fingerprint == prepare_table(table).fingerprint


def test_typed_formats_equal_the_frame(people, prepare_table, tmp_path):
    typed = people.assign(
        joined=pd.to_datetime(people.joined), churn=people.churn.astype("category")
    )
    typed.set_axis(np.arange(80)[::-1] ** 2).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        typed.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    before = typed.copy()
    for table in (typed, typed.convert_dtypes(), tmp_path / "t.parquet", tmp_path / "t.XLSX"):
        assert prepare_table(table).fingerprint == prepare_table(people).fingerprint
    pd.testing.assert_frame_equal(typed, before)
    with pytest.raises(InputError, match="did you mean 'Data'"):
        prepare_table(tmp_path / "t.XLSX", sheet="Dta")


def test_a_frame_of_odd_types_is_read(people, prepare_table):
    odd = people.assign(
        mixed=[1, "two", None, 4.0] * 20,
        lists=[[1], [2]] * 40,
        span=pd.to_timedelta(people.age, "D"),
        month=pd.to_datetime(people.joined).dt.to_period("M"),
        nothing=None,
    )
    kinds = {spec.name: spec.kind for spec in prepare_table(odd).encoding.readings}
    names = ("mixed", "lists", "span", "month", "nothing")
    assert [kinds.get(name) for name in names] == ["category", "category", "number", "date", None]


@pytest.mark.parametrize("columns", [slice(None), slice(2, 4), slice(4, None)])
def test_no_header_is_never_taken_for_one(columns, people, prepare_table, save_file):
    table = people.iloc[:, columns].assign(churn=people.churn)
    path, last = save_file(to_csv_text(table, header=False)), str(table.shape[1] - 1)
    inferred, explicit = prepare_table(path, last), prepare_table(path, last, header=False)
    assert sum(inferred.counts.values()) == 80
    assert inferred.fingerprint == explicit.fingerprint
    assert "no header" in " ".join(inferred.warnings)
    assert "no header" not in " ".join(explicit.warnings)
    for name in ("churn", table.churn[0]):
        with pytest.raises(InputError, match=r"dataset\.header=false"):
            prepare_table(path, name)


def test_a_header_of_numbers(prepare_table, save_file):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)).round(2))
    with pytest.raises(InputError, match="may be data"):
        prepare_table(save_file(to_csv_text(table)), "3")
    assert sum(prepare_table(save_file(to_csv_text(table)), "3", header=True).counts.values()) == 30
    years = save_file(to_csv_text(table.set_axis([2018, 2019, 2020, 2021], axis=1)))
    assert prepare_table(years, "2020").encoding.target == "2020"


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: "", "is empty"),
        (lambda t: ",,\n,,\n", "is empty"),
        (lambda t: to_csv_text(t[:0]), "too few rows"),
        (lambda t: to_csv_text(t[:5]), "too few rows"),
        (lambda t: np.random.default_rng(0).bytes(4000), "not a text"),
        (lambda t: to_csv_text(t.drop(columns="home town"), sep="~"), r"set dataset\.delimiter"),
        (
            lambda t: insert_line(t, 30, "C1,2021-01-01,1,200.5,30,Oslo,True,No"),
            "row 31 .* 8 fields",
        ),
        (lambda t: insert_line(t, 30, 'C1,2021-01-01,1,30,"Oslo,True,No'), "row 31"),
        (lambda t: insert_line(t, 30, "C1,2021-01-01,-inf,30,Oslo,True,No"), "'-inf' in row 31"),
        (lambda t: to_csv_text(t.rename(columns={"churn": "churned"})), "did you mean 'churned'"),
        (lambda t: to_csv_text(t.assign(churn="No")), "only one class"),
        (lambda t: to_csv_text(t.assign(churn=t.customer_id)), "too many for classes"),
        (lambda t: to_csv_text(t[["customer_id", "churn"]]), "no column is left"),
        (lambda t: "n;churn\n" + "1,234;a\n987;b\n" * 15, r"'1,234' in row 2.*dataset\.decimal"),
        (lambda t: "n;churn\n" + "1.234;a\n987;b\n" * 15, r"'1.234' in row 2.*dataset\.decimal"),
    ],
)
def test_a_bad_file_is_rejected_in_one_line(corrupt, message, people, prepare_table, save_file):
    with pytest.raises(InputError, match=message) as error:
        prepare_table(save_file(corrupt(people)))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_file_that_is_not_what_its_name_says(name, prepare_table, save_file):
    with pytest.raises(InputError, match="cannot be read"):
        prepare_table(save_file("a,b\n1,2\n", name))


def test_a_missing_file_gets_the_nearest_name(prepare_table, save_file):
    with pytest.raises(InputError, match=r"did you mean 'table\.csv'"):
        prepare_table(save_file("a").with_name("tabel.csv"))


def test_dialect_keys_override_inference(people, prepare_table, save_file):
    polish = people.assign(churn=people.churn.map({"Yes": "Łódź", "No": "Płock"}))
    path = save_file(to_csv_text(polish, sep="~").encode("cp1250"))
    encoding = prepare_table(path, encoding="cp1250", delimiter="~").encoding
    assert set(encoding.classes) == {"Łódź", "Płock"}
    assert len(encode_table(encoding, path)) == 80


def test_rows_lost_between_stray_quotes_are_reported(people, prepare_table, save_file):
    corrupted = to_csv_text(people, sep="\t").replace("C0010", '"C0010').replace("C0020", 'C0020"')
    assert "row 12 contains whole rows" in prepare_table(save_file(corrupted)).warnings[0]
    remarks = people.assign(remark=[f"one,\ntwo {n}" for n in range(80)])
    assert prepare_table(save_file(to_csv_text(remarks))).warnings == []


def test_an_accent_past_the_detected_bytes(people, prepare_table, save_file, monkeypatch):
    monkeypatch.setattr(delimited, "_DETECTED_BYTES", 40)
    assert (
        prepare_table(save_file(to_csv_text(people))).fingerprint
        == prepare_table(people).fingerprint
    )
    with pytest.raises(InputError, match=r"dataset\.encoding"):
        prepare_table(save_file(to_csv_text(people).encode("cp1252")))


def test_a_short_row_is_reported(people, prepare_table, save_file):
    read = prepare_table(save_file(insert_line(people, 10, "C1,2021-01-01,5")))
    assert "row 11" in read.warnings[0]


@pytest.mark.parametrize("limit", ["FILE_BYTES", "ROWS", "COLUMNS", "CELLS", "ENCODED_NUMBERS"])
def test_a_table_past_a_limit_is_rejected(
    limit, people, prepare_table, save_file, tmp_path, monkeypatch
):
    people.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, limit, 5)
    for path in (save_file(to_csv_text(people)), tmp_path / "t.parquet"):
        with pytest.raises(InputError, match=r"too large.*the limit is 5"):
            prepare_table(path)


@pytest.mark.parametrize("seed", range(25))
def test_a_damaged_file_is_read_or_rejected(seed, people, prepare_table, save_file):
    random, data = np.random.default_rng(seed), bytearray(to_csv_text(people).encode())
    for index in random.integers(len(data) // random.choice([1, 20]), size=random.integers(1, 6)):
        data[index : index + random.integers(3)] = bytes([random.choice(list(b',;"\n\r\0\xff -e'))])
    with contextlib.suppress(InputError):
        assert np.isfinite(prepare_table(save_file(bytes(data))).train.x).all()
