"""The default split: by time for dated rows, by group for copies, independent of test rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import InputError

ROWS = 600


def prepare_frame(table, folds=None, stored=None, dataset=None, **split):
    shared = None if folds is None else lambda _: folds
    settings = DatasetSettings("file", target="y", **dataset or {})
    return prepare_data(settings, SplitSettings(**split), table, shared, stored)


def get_targets(result, rows):
    return (rows.y * result.encoding.target_scale + result.encoding.target_mean).round()


@pytest.fixture
def days():
    """Three rows a day. The target is the day's number."""
    day = np.arange(ROWS) // 3
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"day": dates, "x": np.random.default_rng(0).random(ROWS), "y": day})


def delay_entries(table):
    return table.iloc[np.argsort(np.arange(ROWS) + 30 * (np.arange(ROWS) % 150 == 0))]


@pytest.mark.parametrize(
    ("arrange", "keys"),
    [
        (lambda t: t, {}),
        (lambda t: t[::-1], {}),
        (delay_entries, {}),
        (lambda t: pd.concat([t[shop::3] for shop in range(3)]), {}),
        (lambda t: t.assign(day=t.day.dt.strftime("%m/%d/%y")), {}),
        (lambda t: t, {"dataset": {"ignore": ["day"]}}),
        (lambda t: t.set_index("day"), {}),
        (lambda t: t.set_index("day").to_period("D"), {}),
        (lambda t: t.assign(day=t.day.dt.strftime("%Y%m%d").astype(int)), {}),
        (lambda t: t.sample(frac=1, random_state=0), {"time": "day"}),
        (lambda t: t.assign(day=t.y + 1900).sample(frac=1, random_state=0), {"time": "Day"}),
    ],
)
def test_the_latest_rows_are_held_out(arrange, keys, days):
    result = prepare_frame(arrange(days), **keys)
    sides = (result.train, result.folds[0].validation, result.test)
    spans = [(get_targets(result, rows).min(), get_targets(result, rows).max()) for rows in sides]
    assert spans == [(0, 119), (120, 159), (160, 199)]
    assert "the latest are held out" in result.description[-1]


@pytest.mark.parametrize("months", [5, 12])
def test_one_short_series_after_another_is_in_order(months, days):
    month = np.arange(ROWS) % months
    table = days.assign(day=pd.date_range("2021", periods=months, freq="MS")[month], y=month)
    result = prepare_frame(table)
    assert get_targets(result, result.train).max() < get_targets(result, result.test).min()
    assert not prepare_frame(table.sample(frac=1, random_state=0)).by_time


def test_a_parquet_files_index_of_dates_gives_the_order(days, prepare_table, tmp_path):
    days.set_index("day").rename_axis(None).to_parquet(tmp_path / "t.parquet")
    assert prepare_table(tmp_path / "t.parquet", "y").by_time


def test_rising_numbers_of_eight_digits_are_not_dates(days):
    assert not prepare_frame(days.assign(day=20210101 + np.arange(ROWS))).by_time


def test_rows_are_shuffled_if_unordered_or_disabled(days):
    clock = days.assign(day=[f"{n // 60}:{n % 60:02}" for n in range(ROWS)])
    for result in (
        prepare_frame(days, time="none"),
        prepare_frame(days.sample(frac=1, random_state=0)),
        prepare_frame(clock),
    ):
        assert not result.by_time and get_targets(result, result.test).min() < 20
    assert prepare_frame(days).fingerprint != prepare_frame(days, time="none").fingerprint


@pytest.mark.parametrize("shared", [False, True])
def test_folds_run_forward(shared, days):
    result = (
        prepare_frame(days, folds=4)
        if shared
        else prepare_data(DatasetSettings("file", target="y"), SplitSettings(folds=4), days)
    )
    y = get_targets(result, result.train)
    assert len(y) == 480 and result.counts["validation"] == 240
    if shared:
        folds = [(y[train], y[validation]) for train, validation in result.fold_indices]
    else:  # Every fold has the exported model's scale of the target.
        folds = [
            (get_targets(result, f.train), get_targets(result, f.validation)) for f in result.folds
        ]
    ends = [(train.max(), validation.min(), validation.max()) for train, validation in folds]
    assert ends == [(79 + k, 80 + k, 99 + k) for k in (0, 20, 40, 60)]


@pytest.mark.parametrize(
    ("corrupt", "name", "message"),
    [
        (lambda t: t, "dya", "did you mean 'day'"),
        (lambda t: t, "y", "cannot be the target"),
        (lambda t: t.assign(day=["a", "b"] * 300), "day", "must contain dates or numbers"),
        (lambda t: t.assign(day=t.y // 100), "day", "too few different times"),
    ],
)
def test_an_invalid_time_column_is_rejected(corrupt, name, message, days):
    with pytest.raises(InputError, match=message):
        prepare_frame(corrupt(days), time=name)


def generate_chance_tables(random):
    shop = np.arange(ROWS) % 30
    names = [f"s{n}" for n in shop]
    yield {"shop": names}
    yield {"shop": shop}
    yield {"shop": names, "town": shop % 7, "size": random.random(30)[shop]}
    yield {"shop": shop, "size": random.random(30)[shop], "day": random.integers(7, size=ROWS)}
    yield {"shop": names, "weekend": random.random(ROWS) < 0.3}
    yield {"shop": [f"s{n}" for n in np.arange(ROWS) % 100]}
    yield {"dose": 1.5 ** (shop % 12), "sex": random.choice(["f", "m"], ROWS)}
    yield {name: random.integers(3, size=ROWS) for name in "abcde"}


def generate_copied_tables(random):
    for copies in (2, 3, 12):
        rows = np.tile(np.arange(count := ROWS // copies + 5), copies)[:ROWS]
        yield {"x": random.random(count)[rows], "sex": random.choice(["f", "m"], count)[rows]}
        yield {name: random.integers(5, size=count)[rows] for name in "abcdefg"}
    rows = np.arange(ROWS) // 3
    yield {"name": [f"p{n}" for n in rows], "age": random.integers(20, 80, ROWS)[rows]}
    yield {"x": random.random(ROWS)[np.minimum(np.arange(ROWS), 550 + np.arange(ROWS) % 25)]}


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_together_and_chance_duplicates_do_not(seed):
    random = np.random.default_rng(seed)
    for generate, is_chance in ((generate_chance_tables, True), (generate_copied_tables, False)):
        for columns in generate(random):
            table = pd.DataFrame(columns).sample(frac=1, random_state=seed)
            result = prepare_frame(table.assign(y=np.arange(ROWS)), seed=seed)
            features = table.groupby(list(columns)).ngroup().to_numpy()
            train, test = (
                set(features[get_targets(result, rows).astype(int)])
                for rows in (result.train, result.test)
            )
            assert bool(train & test) == is_chance, list(columns)


@pytest.fixture
def assigned():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "n": random.integers(4, size=ROWS).astype(str),
            "day": random.choice(["2024-01-05", "2024-02-20", "2024-03-01"], ROWS),
            "tag": random.choice(["AB", "CD"], ROWS),
            "flat": "1",
            "x": random.normal(size=ROWS).round(2).astype(str),
            "y": random.integers(3, size=ROWS) * 1.0,
            "side": random.choice(["train", "train", "test"], ROWS),
        }
    )


def corrupt(table, rows):
    corrupted = table.copy()
    corrupted.loc[rows, ["n", "day", "flat"]] = np.array([[f"w{n}"] * 3 for n in range(rows.sum())])
    corrupted.loc[rows, "tag"] = "ab"
    return corrupted


def assert_same_training(first, second):
    assert first.encoding.features == second.encoding.features
    assert first.encoding.rules == second.encoding.rules
    for one, other in zip(first.folds, second.folds, strict=True):
        np.testing.assert_array_equal(one.train.x, other.train.x)
        np.testing.assert_array_equal(one.validation.x, other.validation.x)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("count", [0, 3])
def test_chosen_test_rows_change_nothing_else(task, count, assigned):
    is_test = (assigned.side == "test").to_numpy()
    changed = corrupt(assigned, is_test)
    changed.loc[is_test, "y"] = 2.0
    settings = (
        DatasetSettings("file", target="y", task=task),
        SplitSettings(column="side", folds=count),
    )
    assert_same_training(prepare_data(*settings, assigned), prepare_data(*settings, changed))


def test_drawn_test_rows_do_not_change_a_columns_kind(assigned):
    table = assigned.drop(columns="side").assign(y=np.arange(ROWS), x=np.arange(ROWS) ** 0.5)
    first = prepare_frame(table)
    assert_same_training(
        first, prepare_frame(corrupt(table, table.y.isin(get_targets(first, first.test))))
    )


def test_a_format_1_run_keeps_its_split(days, assigned):
    shops = pd.DataFrame({"shop": [f"s{n % 30}" for n in range(ROWS)], "y": np.arange(ROWS)})
    # The fingerprints, and a checksum of the validation targets, that version 0.1.0 gave.
    for table, split, fingerprint, total in (
        (days, {}, "1bd793ad0978dfe0", 952670),
        (shops, {}, "788636704dd95d51", 2829200),
        (assigned, {"column": "side"}, "ead46be433b85031", 3874),
    ):
        assert not prepare_frame(table, **split).fingerprint.startswith(fingerprint)
        resumed = prepare_frame(
            table, stored=lambda key, known=fingerprint: key.startswith(known), **split
        )
        assert resumed.fingerprint.startswith(fingerprint)
        assert (
            get_targets(resumed, resumed.folds[0].validation)
            @ np.arange(resumed.counts["validation"])
            == total
        )


@pytest.mark.parametrize("count", [0, 5, 20])
def test_shared_folds_cover_the_rows_and_keep_groups_whole(count, days):
    result = prepare_frame(days.assign(ward=days.y % 10), folds=count, group="ward")
    assert result.folds == () and len(result.train.y) == 480
    assert len(result.fold_indices) == min(max(count, 1), 8)
    for train, validation in result.fold_indices:
        assert sorted([*train, *validation]) == list(range(480))
        assert not set(result.train_groups[train]) & set(result.train_groups[validation])


def test_shared_target_means_do_not_leak_into_validation():
    """The target is a level's effect plus noise, so without leakage no error is below the noise."""
    ratios = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        level, noise = random.integers(70, size=700), random.normal(size=700)
        table = pd.DataFrame(
            {"level": [f"l{n}" for n in level], "y": random.normal(size=70)[level] + noise}
        )
        result = prepare_frame(table, folds=5, test=0)
        x, y = result.train.x, result.train.y
        errors = [Ridge(0.01).fit(x[a], y[a]).predict(x[b]) - y[b] for a, b in result.fold_indices]
        ratios.append(np.concatenate(errors).std() * result.encoding.target_scale / noise.std())
    assert 1 < np.mean(ratios) < 1.2
