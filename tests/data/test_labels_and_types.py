"""Declared types are preserved, and different values are never merged silently."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import InputError


def repeat_cells(cells):
    return (list(cells) * 80)[:80]


def get_rule(result, name):
    names = [spec.name for spec in result.encoding.readings]
    return result.encoding.rules[names.index(name)]


def get_messages(result):
    return " ".join([*result.description, *result.warnings])


@pytest.fixture(params=["frame", "parquet"])
def typed(request, tmp_path):
    def save(table):
        table.to_parquet(tmp_path / "t.parquet")
        return table if request.param == "frame" else tmp_path / "t.parquet"

    return save


def test_a_categorical_of_numbers_holds_classes_or_levels(typed, people, prepare_table):
    table = people.assign(
        churn=pd.Categorical(repeat_cells([10, 2, 0])), x=pd.Categorical(repeat_cells([1, 5, 9, 4]))
    )
    result = prepare_table(typed(table))
    assert (result.task, result.encoding.labels) == ("multiclass", (0, 2, 10))
    assert len(get_rule(result, "x").levels) == 4
    assert prepare_table(typed(table), task="regression").task == "regression"


def test_declared_categories_are_never_merged(typed, people, prepare_table):
    for labels in (["Apple", "apple", "?"], ["01", "1", "1.0"], ["1e3", "1000"]):
        result = prepare_table(typed(people.assign(churn=pd.Categorical(repeat_cells(labels)))))
        assert sorted(result.encoding.labels) == sorted(labels)


@pytest.mark.parametrize("token", ["NA", "None", "null", "nan", "N/A"])
def test_a_token_is_not_a_null_where_nulls_are_declared(token, typed, people, prepare_table):
    cells = repeat_cells(["east", token, "west", None])
    result = prepare_table(typed(people.assign(churn=cells)))
    assert sorted(result.encoding.classes) == sorted(["east", token, "west"])
    assert sum(result.counts.values()) == 60
    assert len(get_rule(prepare_table(typed(people.assign(x=cells))), "x").levels) == 4


def test_in_text_na_is_a_label_among_codes_and_says_so_either_way(people, prepare_table, save_file):
    def prepare_classes(cells, **keys):
        return prepare_table(
            save_file(people.assign(churn=repeat_cells(cells)).to_csv(index=False)), **keys
        )

    regions, answers = prepare_classes(["EU", "NA", "APAC"]), prepare_classes(["YES", "NO", "NA"])
    assert regions.encoding.classes == ("APAC", "EU", "NA")
    assert "dataset.labels=merged" in regions.warnings[0]
    assert answers.encoding.classes == ("NO", "YES")
    assert (
        "'NA' in 26 rows" in answers.warnings[0] and "dataset.labels=exact" in answers.warnings[0]
    )
    assert len(prepare_classes(["YES", "NO", "NA"], labels="exact").encoding.classes) == 3
    assert len(prepare_classes(["EU", "NA", "APAC"], labels="merged").encoding.classes) == 2
    for task in (None, "multiclass"):
        assert prepare_classes(["None", "1", "2"], task=task).encoding.classes == ("1", "2", "None")


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AA"] * 15 + ["Aa"], 2),
        (["K", "k", "Q", "q", "R"], 5),
        (["mW", "MW", "kWh"], 3),
        (["AaBb", "AABb", "aaBb", "aabb"], 4),
        (["Yes", " YES ", "yes", "No", "NO", "no"], 2),
        (["M", "m", "F", "f"], 2),
        (["iPhone", "IPHONE", "iphone", "Pixel"], 2),
    ],
)
def test_case_distinguishes_codes_but_not_names(cells, levels, people, prepare_table):
    result = prepare_table(people.assign(x=repeat_cells(cells)))
    assert len(get_rule(result, "x").levels) == levels
    assert (
        "labels=merged" if levels == len(cells) or len(set(cells)) == levels else "labels=exact"
    ) in get_messages(result)
    assert len(prepare_table(people.assign(churn=repeat_cells(cells))).encoding.classes) == levels
    exact = prepare_table(people.assign(x=repeat_cells(cells)), labels="exact")
    assert len(get_rule(exact, "x").levels) == len(set(cells))


@pytest.mark.parametrize(
    "cells", [["$15", "€20"], ["15%", "0.2"], ["5%", "$5"], ["£1"] * 70 + ["¥9"]]
)
def test_different_units_are_not_pooled(cells, people, prepare_table):
    table = people.assign(price=repeat_cells(cells))
    with pytest.raises(InputError, match=r"column 'price' has .* and .*dataset\.ignore"):
        prepare_table(table)
    assert prepare_table(table, ignore=["price"]).fingerprint == prepare_table(people).fingerprint


@pytest.mark.parametrize(("first", "last"), [(-70, -30), (-60, 0), (-3, 0), (-5, 12)])
def test_two_digit_years_equal_four(first, last, people, prepare_table):
    years = date.today().year + np.random.default_rng(0).integers(first, last + 1, 80)
    short, long = (people.assign(x=[f"14/03/{y % m:02}" for y in years]) for m in (100, 10_000))
    assert prepare_table(short).fingerprint == prepare_table(long).fingerprint


def test_two_digit_years_that_may_be_past_or_coming_are_rejected(people, prepare_table):
    now = date.today().year
    years = np.random.default_rng(0).integers(now - 95, now - 20, 80)
    short, long = (people.assign(x=[f"14/03/{y % m:02}" for y in years]) for m in (100, 10_000))
    with pytest.raises(InputError, match=r"column 'x' has '14/03/.*dataset\.last_year"):
        prepare_table(short)
    assert prepare_table(short, last_year=now).fingerprint == prepare_table(long).fingerprint


@pytest.mark.parametrize(
    ("token", "total", "rows"),
    [
        ("Total", np.sum, 80),
        ("Average", np.mean, 80),
        ("Total", np.max, 81),
        ("Average", np.sum, 81),
    ],
)
def test_a_last_row_is_skipped_only_if_it_adds_up(
    token, total, rows, people, prepare_table, save_file
):
    table = (
        people[["home town", "balance", "age"]].dropna(axis=1).assign(churn=np.arange(80) ** 0.5)
    )
    last = f"{token},{total(table.balance):.1f},{total(table.churn):.1f}\n"
    result = prepare_table(save_file(table.to_csv(index=False) + last))
    assert sum(result.counts.values()) == rows
    assert (f"says {token!r}" in get_messages(result)) == (rows == 81)


def test_weights_are_scaled_and_are_no_feature(people, prepare_table):
    weights = np.arange(80) % 5
    result = prepare_table(people.assign(w=weights), weight="w")
    fold = result.folds[0]
    assert np.concatenate([fold.train.weight, fold.validation.weight]).mean() == pytest.approx(1)
    assert len(result.test.weight) == 16 and "w" not in result.encoding.feature_columns
    np.testing.assert_array_equal(result.train.x, prepare_table(people).train.x)
    assert result.fingerprint != prepare_table(people.assign(w=weights + 1), weight="w").fingerprint


@pytest.mark.parametrize("cells", [[1, -1], [1, None], [1, "heavy"], [1, np.inf], [0]])
def test_bad_weights_are_rejected(cells, people, prepare_table):
    with pytest.raises(InputError, match=r"dataset\.weight|'w' has 'inf'"):
        prepare_table(people.assign(w=repeat_cells(cells)), weight="w")


def test_arrays_and_records_equal_the_frame(people):
    def get_features(table):
        return prepare_data(DatasetSettings("file", target="2"), SplitSettings(), table).train.x

    table = people[["age", "home town", "churn"]]
    for other in (
        table.to_numpy(),
        table.to_numpy().tolist(),
        table.to_dict("records"),
        table.to_dict("list"),
    ):
        np.testing.assert_array_equal(get_features(other), get_features(table))
    for wrong in (np.zeros(30), np.zeros((30, 2, 2)), [1, 2], "table.csv"):
        with pytest.raises(InputError, match="a table must be a DataFrame"):
            get_features(wrong)


def test_each_feature_has_a_name_and_a_column(people, prepare_table):
    encoding = prepare_table(people.assign(age=people.age.mask(people.index < 20))).encoding
    assert len(set(encoding.features)) == len(encoding.feature_columns) == encoding.width
    assert {"age is missing", "home town = zürich", "joined (sine of week)"} < set(
        encoding.features
    )
    assert all(map(str.startswith, encoding.features, encoding.feature_columns))
    assert encoding.to_json()["features"] == encoding.features
