"""Ambiguous input is parsed correctly, or rejected with a message that names a setting."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sweep.data.apply import encode_table
from sweep.data.encoding import Encoding
from sweep.data.prepare import prepare_data
from sweep.data.read.numbers import parse_numbers
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import InputError

ROW_COUNT = 120
X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=ROW_COUNT), "churn": [0, 1] * 60})


def repeat_values(values):
    return (list(values) * ROW_COUNT)[:ROW_COUNT]


def round_trip(encoding, without=()):
    stored = json.loads(json.dumps(encoding.to_json()))
    return Encoding.from_json({key: stored[key] for key in stored.keys() - set(without)})


@pytest.mark.parametrize("ignore", [[], ["date"]])
@pytest.mark.parametrize(("pattern", "order"), [("{0}/{1}/2024", "mdy"), ("{1}.{0}.24", "dmy")])
def test_ambiguous_dates_are_rejected_until_the_order_is_set(pattern, order, ignore, prepare_table):
    table = X.assign(date=[pattern.format(n // 12 + 1, n % 12 + 1) for n in range(ROW_COUNT)])
    with pytest.raises(InputError, match=r"'date' has .* in row 2.*dataset\.date_order"):
        prepare_table(table, ignore=ignore)
    assert prepare_table(table, ignore=ignore, date_order=order).by_time


def test_an_ignored_unsorted_column_may_be_ambiguous(prepare_table):
    table = X.assign(date=repeat_values(["1/2/2024", "5/3/2024", "2/2/2024", "4/1/2024"]))
    assert prepare_table(table, ignore=["date"]).fingerprint == prepare_table(X).fingerprint


def test_one_date_outside_the_sample_determines_the_order(prepare_table):
    table = pd.DataFrame({"a": ["1/2/2024", "3/4/2024"] * 2000, "churn": np.arange(4000)})
    table.loc[1, "a"] = "1/13/2024"
    assert prepare_table(table).encoding.readings[0].date_order == "mdy"


@pytest.mark.parametrize(
    ("start", "step"), [(1901, 1), (44197, 1), (44197, 7), (1.7e9, 3600), (1.7e12, 9)]
)
def test_sorted_numeric_times_are_never_shuffled_silently(start, step, prepare_table):
    table = X.assign(day=start + step * np.arange(ROW_COUNT))
    with pytest.raises(InputError, match=r"sorted by 'day'.*split\.time=none"):
        prepare_table(table)
    assert prepare_table(table, split={"time": "day"}).test_time_ranks is not None
    assert prepare_table(table, split={"time": "none"}).test_time_ranks is None
    assert prepare_table(table.assign(day=table.day - start + 1e4)).test_time_ranks is None


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(
    "values", [[2**62, 2**62 + 1], [-(2**63) + n for n in (0, 1, 5)], [10**30, 10**30 + 1, 7]]
)
def test_large_integers_stay_distinct(values, as_csv, prepare_table, save_file):
    def save(table):
        return save_file(table.to_csv(index=False)) if as_csv else table

    table = X.assign(a=repeat_values(values))
    features = encode_table(
        round_trip(prepare_table(save(table)).encoding), save(table.assign(x=0))
    )
    assert len(np.unique(features, axis=0)) == len(values)
    classes = prepare_table(save(X.assign(churn=table.a))).encoding.classes
    assert set(classes) == set(map(str, values))


def test_large_integers_keep_their_differences(prepare_table):
    offsets = np.random.default_rng(0).integers(1000, size=ROW_COUNT)
    expected = prepare_table(X.assign(a=offsets)).train.x
    np.testing.assert_allclose(
        prepare_table(X.assign(a=2**62 + offsets)).train.x, expected, atol=1e-6
    )


def test_nullable_arrow_integers_stay_distinct():
    table = pa.table({"a": repeat_values([2**62, 2**62 + 1, None]), "y": X.x})
    result = prepare_data(DatasetSettings("file", target="y"), SplitSettings(), table)
    assert len(np.unique(result.train.x, axis=0)) == 3


@pytest.mark.parametrize("labels", [["3.1", "3.10"], ["3.1", "3.10", "3.9"], ["01", "1", "2"]])
@pytest.mark.parametrize("task", [None, "multiclass"])
def test_classes_that_are_equal_as_numbers_stay_distinct(labels, task, prepare_table, save_file):
    path = save_file(X.assign(churn=repeat_values(labels)).to_csv(index=False))
    assert set(prepare_table(path, task=task).encoding.classes) == set(labels)


def test_version_numbers_are_categories_and_an_ambiguous_target(prepare_table):
    versions = repeat_values(["3.1", "3.8", "3.9", "3.10"])
    assert set(prepare_table(X.assign(a=versions)).encoding.rules[0].levels) == set(versions)
    with pytest.raises(InputError, match=r"dataset\.task=multiclass or dataset\.task=regression"):
        prepare_table(X.assign(churn=versions))
    prices = repeat_values(["3.10", "3.25", "4.00"])
    assert prepare_table(X.assign(a=prices)).encoding.readings[0].kind == "number"


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("$56.7M", "point", 56.7e6),
        ("$1,200k", "point", 1.2e6),
        ("£3 bn", "point", 3e9),
        ("($2.5K)", "point", -2500),
        ("-$1T", "point", -1e12),
        ("56,7 M€", "comma", 56.7e6),
        ("5m", "point", np.nan),
        ("$5 monthly", "point", np.nan),
    ],
)
def test_currency_magnitudes(text, decimal, expected):
    values = parse_numbers(pa.chunked_array([[text, "$500"]]), decimal).values
    np.testing.assert_array_equal(values, [expected, 500])


def test_amounts_with_mixed_magnitudes_equal_the_numbers(prepare_table):
    thousands = np.random.default_rng(0).integers(100, 9000, ROW_COUNT)
    text = [f"${n / 1000}M" if n > 999 else f"${n}K" for n in thousands]
    expected = prepare_table(X.assign(a=thousands * 1000)).fingerprint
    assert prepare_table(X.assign(a=text)).fingerprint == expected


@pytest.mark.parametrize("patterns", [["{}K", "{}M"], ["USD {}.5"], ["${}/hr"], ["{} kg", "{} lb"]])
def test_unparsed_quantities_are_named_in_a_warning(patterns, prepare_table):
    table = X.assign(a=[each.format(n // 3) for n, each in enumerate(repeat_values(patterns))])
    assert "'a' has quantities" in prepare_table(table).warnings[0]
    assert prepare_table(table, categories=["a"]).warnings == []


@pytest.mark.parametrize(
    ("code_page", "labels"),
    [
        ("cp1250", ["Łódź", "Gdańsk", "Białystok"]),
        ("iso8859-2", ["Łódź", "Gdańsk", "Świnoujście"]),
        ("cp1251", ["Москва", "Казань", "Тверь"]),
        ("koi8-r", ["Москва", "Казань", "Тверь"]),
        ("cp1252", ["20°", "£5"]),
        ("cp1252", ["Málaga", "Cádiz", "A Coruña"]),
        ("cp1252", ["Århus", "Tromsø", "Malmö"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Βόλος"]),
        ("cp1254", ["İstanbul", "Muğla", "Eskişehir"]),
        ("cp1255", ["חיפה", "ירושלים"]),
        ("cp1256", ["القاهرة", "دبي"]),
        ("cp1257", ["Rīga", "Liepāja", "Šiauliai"]),
        ("cp874", ["กรุงเทพ", "เชียงใหม่"]),
        ("cp932", ["東京", "大阪", "さいたま"]),
        ("cp950", ["臺北", "高雄", "臺中"]),
        ("gbk", ["北京", "上海", "广州"]),
    ],
)
@pytest.mark.parametrize(
    "remark", ["", "the customer has been active since the spring " * 20], ids=len
)
def test_a_code_page_is_decoded_correctly_or_rejected(
    code_page, labels, remark, prepare_table, save_file
):
    table = X.assign(remark=remark, churn=repeat_values(labels))
    path = save_file(table.to_csv(index=False).encode(code_page))
    try:
        result = prepare_table(path)
    except InputError as error:
        assert "dataset.encoding" in str(error) and "20°" not in labels
        result = prepare_table(path, encoding=code_page)
    assert set(result.encoding.classes) == set(labels)


def test_prediction_reads_the_training_code_page_and_utf_8(prepare_table, save_file):
    table = X.assign(a=repeat_values(["Łódź", "Gdańsk", "Płock"]))
    result = prepare_table(save_file(table.to_csv(index=False).encode("cp1250")), encoding="cp1250")
    encoding = round_trip(result.encoding)
    for codec in ("cp1250", "utf-8"):
        path = save_file(table[2:3].to_csv(index=False).encode(codec))
        np.testing.assert_allclose(encode_table(encoding, path), encode_table(encoding, table[2:3]))


def test_a_format_2_encoding_detects_the_code_pages_that_it_was_trained_with(
    prepare_table, save_file
):
    """Format 2 decoded these cp1253 labels as cp1251, and stored them so."""
    table = X.assign(a=repeat_values(["Αθήνα", "Πάτρα", "Βόλος"]))
    path = save_file(table.to_csv(index=False).encode("cp1253"))
    encoding = prepare_table(path, encoding="cp1251").encoding
    legacy = round_trip(encoding, without=["code_pages"])
    np.testing.assert_array_equal(encode_table(legacy, path), encode_table(encoding, path))
