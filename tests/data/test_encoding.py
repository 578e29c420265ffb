"""Features are fitted to the training rows only, and a stored encoding reproduces them."""

import json

import numpy as np
import pandas as pd
import pytest

from sweep.data.apply import encode_table
from sweep.data.encoding import Encoding
from sweep.errors import InputError

ASSIGNMENTS = np.array(["train", "train", "validation", "test"])
BY_COLUMN = {"column": "side"}


@pytest.fixture
def shops():
    """A target that depends on one of 150 shops, and on a long-tailed number."""
    random, rows = np.random.default_rng(0), 2000
    shop, size = random.integers(150, size=rows), random.lognormal(0, 2, rows)
    return pd.DataFrame(
        {
            "shop": [f"s{n}" for n in shop],
            "size": size,
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=rows), "D"),
            "sales": 100 + 2 * random.normal(size=150)[shop] + np.log(size),
            "side": np.tile(ASSIGNMENTS, rows // 4),
        }
    )


def round_trip(result):
    return Encoding.from_json(json.loads(json.dumps(result.encoding.to_json(), allow_nan=False)))


def compute_linear_error(result):
    train, test = (np.c_[rows.x, np.ones(len(rows.y))] for rows in (result.train, result.test))
    weights = np.linalg.solve(train.T @ train + np.eye(train.shape[1]), train.T @ result.train.y)
    return np.sqrt(np.mean((test @ weights - result.test.y) ** 2))


def test_nothing_is_learned_from_held_out_rows(shops, prepare_table):
    changed, is_held_out = shops.copy(), shops.side != "train"
    changed.loc[is_held_out, ["shop", "size", "sales"]] = "new", np.nan, -5.0
    changed.loc[is_held_out, "day"] += pd.Timedelta(days=5000)
    first, second = (prepare_table(table, "sales", BY_COLUMN) for table in (shops, changed))
    assert first.encoding == second.encoding
    np.testing.assert_array_equal(first.train.x, second.train.x)
    np.testing.assert_array_equal(first.train.y, second.train.y)


def test_each_fold_is_scaled_by_its_training_rows(people, prepare_table):
    rare = people.assign(rare=["a"] * 38 + ["b"] * 38 + ["c"] * 4)
    result = prepare_table(rare, split={"folds": 4})
    assert len(result.folds) == 4 and len(result.train.y) == 64
    for fold in result.folds:
        assert fold.train.x.shape[1] == fold.validation.x.shape[1] == result.encoding.width
        age = fold.train.x[:, 1]
        np.testing.assert_allclose([age.mean(), age.std()], [0, 1], atol=1e-5)


def test_a_stored_encoding_gives_the_test_rows_again(shops, prepare_table):
    result = prepare_table(shops, "sales", BY_COLUMN)
    encoding, test = round_trip(result), shops[shops.side == "test"]
    assert encoding == result.encoding
    raw = test[["day", "size", "shop"]].rename(columns=str.upper)
    np.testing.assert_array_equal(encode_table(encoding, raw), result.test.x)
    sales = result.test.y * encoding.target_scale + encoding.target_mean
    np.testing.assert_allclose(sales, test.sales, rtol=1e-6)


def test_many_levels_and_long_tails_keep_their_signal(shops, prepare_table):
    assert compute_linear_error(prepare_table(shops, "sales", BY_COLUMN)) < 0.5


def test_target_means_do_not_leak_the_rows_target(shops, prepare_table):
    noise = shops.assign(sales=np.random.default_rng(1).normal(size=len(shops)))
    result = prepare_table(noise, "sales", BY_COLUMN, ignore=["size"])
    assert abs(np.corrcoef(result.train.x[:, -1], result.train.y)[0, 1]) < 0.12


def test_ten_thousand_categories_stay_narrow(prepare_table):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"kind": np.arange(40_000) % 10_000, "churn": random.random(40_000)})
    assert prepare_table(table, categories=["kind"]).encoding.width <= 65


def test_an_outlier_neither_hides_the_rest_nor_explodes(people, prepare_table):
    table = people.assign(side=np.tile(ASSIGNMENTS, 20))[["balance", "churn", "side"]]
    table.loc[0, "balance"] = 1e9
    result = prepare_table(table, split=BY_COLUMN)
    assert result.train.x[1:].std(axis=0).max() > 0.2
    assert np.abs(encode_table(result.encoding, pd.DataFrame({"balance": [1e100]}))).max() < 20


def test_prediction_takes_unseen_and_missing_values(people, prepare_table, save_file):
    encoding = round_trip(prepare_table(people))
    rows = "Active;Home_Town;age;balance;joined\ntrue;Lima;;1.234,5;31.12.2022\n;;;5;\n"
    equivalent = pd.DataFrame(
        {"active": [True, None], "home town": ["Quito", None], "balance": [1234.5, 5]}
    ).assign(age=np.nan, joined=["2022-12-31", None])
    np.testing.assert_array_equal(
        encode_table(encoding, save_file(rows)), encode_table(encoding, equivalent)
    )
    assert encode_table(encoding, people[:0]).shape == (0, encoding.width)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_one_row_is_encoded_as_it_is_among_many(separator, people, prepare_table, save_file):
    encoding = round_trip(prepare_table(people))
    batch = encode_table(encoding, people)
    for row in range(6):
        path = save_file(people[row : row + 1].to_csv(index=False, sep=separator))
        np.testing.assert_array_equal(encode_table(encoding, path), batch[row : row + 1])


def test_prediction_without_a_header(people, prepare_table, save_file):
    table = people[["churn", "balance", "age"]]
    whole = save_file(table.to_csv(index=False, header=False))
    encoding = round_trip(prepare_table(whole, "0", header=False))
    expected = encode_table(encoding, whole)
    assert len(expected) == 80
    bare = save_file(table.iloc[:, 1:].to_csv(index=False, header=False))
    np.testing.assert_array_equal(encode_table(encoding, bare), expected)
    last_is_blank = save_file(table[4:5].to_csv(index=False, header=False))
    np.testing.assert_array_equal(encode_table(encoding, last_is_blank), expected[4:5])
    with pytest.raises(InputError, match="needs all 3"):
        encode_table(encoding, save_file("1,2,3,4\n"))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t.rename(columns={"balance": "balanse"}), "no column 'balance'.*'balanse'"),
        (lambda t: t.assign(age="old"), "'old' in row 1, which is not a number"),
        (lambda t: t.assign(joined="soon"), "'soon' in row 1, which is not a date"),
        (lambda t: t.assign(age=np.inf), "must be finite"),
    ],
)
def test_prediction_rejects(corrupt, message, people, prepare_table):
    with pytest.raises(InputError, match=message):
        encode_table(prepare_table(people).encoding, corrupt(people))
