"""Inference of column types, and parsing of numbers and dates."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sweep.data.read.dates import parse_dates
from sweep.data.read.numbers import parse_numbers
from sweep.errors import InputError

RANDOM = np.random.default_rng(1)


def get_kind(result, name):
    return {spec.name: spec.kind for spec in result.encoding.readings}.get(name)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", RANDOM.normal(size=80), "number"),
        ("paid", RANDOM.permutation(10_000)[:80], "number"),
        ("index", RANDOM.normal(size=80), "number"),
        ("x", [*map(str, range(0, 120, 2)), *["not asked"] * 20], "number"),
        ("x", ["0", "1", "2", "3+"] * 20, "category"),
        ("x", ["5k", "500", "20k", "70"] * 20, "category"),
        ("x", ["x", None] * 40, "category"),
        ("store_id", [11, 25, 37, 90] * 20, "category"),
        ("x", [f"{n % 24}:{n % 60:02}" for n in range(80)], "date"),
        ("x", RANDOM.permutation(80) + 1000, None),
        *[
            (n, RANDOM.permutation(9999)[:80], None)
            for n in ("ID", "userId", "patientid", "Case No")
        ],
        ("x", [f"remark number {n}" for n in range(80)], None),
        ("x", [7] * 80, None),
        ("x", ["same", "SAME "] * 40, None),
        ("x", [" ", "?"] * 40, None),
    ],
)
def test_kind(name, values, kind, people, prepare_table):
    result = prepare_table(people.assign(**{name: values}))
    assert get_kind(result, name) == kind
    assert any(name in line for line in result.description)


def test_keys_override_inference(people, prepare_table):
    table = people.assign(n=range(80), day=20240101 + np.arange(80) % 28)
    result = prepare_table(
        table, ignore=["Balance"], categories=["3"], numbers=["n"], dates=["day"]
    )
    kinds = [get_kind(result, name) for name in ("balance", "age", "n", "day")]
    assert kinds == [None, "category", "number", "date"]
    assert result.fingerprint != prepare_table(table).fingerprint
    with pytest.raises(InputError, match="which is not a number"):
        prepare_table(table, numbers=["home town"])
    with pytest.raises(InputError, match="cannot be in both"):
        prepare_table(table, ignore=["churn"])


def test_a_token_among_numbers_is_reported(people, prepare_table):
    table = people.astype({"balance": str})
    table.loc[6, "balance"] = "about 5"
    assert "'about 5' in row 7" in prepare_table(table).warnings[0]
    with pytest.raises(InputError, match="'about 5' in row 7"):
        prepare_table(table, "balance")


@pytest.mark.parametrize(
    ("token", "decimal", "value"),
    [
        ("1,234.5", "point", 1234.5),
        ("1.234,5", "comma", 1234.5),
        ("1.234", "comma", 1234),
        ("1\xa0234,5", "comma", 1234.5),
        ("−.5e1", "point", -5),
        ("+3.", "point", 3),
        ("12.5-", "point", -12.5),
        ("１２", "point", 12),
        ("15 %", "point", 15),
        ("1,23", "point", np.nan),
        ("1.5", "comma", np.nan),
        ("3-4", "point", np.nan),
    ],
)
def test_number(token, decimal, value):
    numbers = parse_numbers(pa.chunked_array([[token, "word", "NA"]]), decimal)
    np.testing.assert_array_equal(numbers.values, [value, np.nan, np.nan])
    assert list(numbers.invalid) == [np.isnan(value), True, False]


@pytest.mark.parametrize(
    "token",
    ["2024-01-31 14:30", "2024/1/31 14:30:00", "31.01.24 14:30:00.000", "Jan 31, 2024 2:30 PM"],
)
def test_date(token):
    values = parse_dates(pa.chunked_array([[token]]), "dmy").values
    assert values[0] == pd.Timestamp("2024-01-31 14:30", tz="UTC").timestamp()


@pytest.mark.parametrize(
    ("values", "task_setting", "task", "classes"),
    [
        ([0, 1, 1, 0], None, "binary", ("0", "1")),
        ([True, False, False, True], None, "binary", ("False", "True")),
        (["+", "-", "-", "+"], None, "binary", ("+", "-")),
        (["m²", "None", "Ünï", "m²"], None, "multiclass", ("m²", "None", "Ünï")),
        ([10, 9, 2, 2], None, "regression", ()),
        ([10, 9, 2, 2], "multiclass", "multiclass", ("2", "9", "10")),
        ([0, 1, 1, 0], "regression", "regression", ()),
    ],
)
def test_target(values, task_setting, task, classes, people, prepare_table):
    result = prepare_table(people.assign(churn=values * 20), task=task_setting)
    assert (result.task, result.encoding.classes) == (task, classes)


def test_rows_with_no_target_are_left_out(people, prepare_table):
    incomplete = people.assign(churn=people.churn.mask(people.index < 4, ["", " ", "?", "NA"] * 20))
    assert prepare_table(incomplete).fingerprint == prepare_table(people[4:]).fingerprint


def test_a_name_wins_over_a_position(people, prepare_table):
    assert prepare_table(people, "6").encoding.target == "churn"
    assert prepare_table(people.rename(columns={"active": "6"}), "6").encoding.target == "6"


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("churn", lambda t: t.churn.map({"Yes": "left", "No": "stayed"})),
        ("churn", lambda t: t.balance.abs() * np.where(t.churn == "Yes", 1, -1)),
        ("churn", lambda t: t.balance.where(t.churn == "Yes")),
        ("balance", lambda t: t.balance**3),
    ],
)
def test_a_target_leak_is_reported(target, leak, people, prepare_table):
    assert prepare_table(people, target).warnings == []
    assert "'leak' alone determines" in prepare_table(people.assign(leak=leak), target).warnings[0]


def test_a_wide_table_is_described_briefly(prepare_table):
    wide = pd.DataFrame(RANDOM.normal(size=(30, 200))).add_prefix("x")
    assert len("".join(prepare_table(wide, "x0").description)) < 800
