"""Rows to predict are parsed by the stored specs, regardless of format and of other rows."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from sweep.data.apply import encode_table, read_rows
from sweep.data.encoding import Encoding
from sweep.data.new_rows.options import ParseOptions
from sweep.errors import InputError

ROWS = 40
assert_equal = np.testing.assert_array_equal


@pytest.fixture
def fit_encoding(prepare_table, save_file):
    """The stored encoding of some columns, each repeated to length, and saved as CSV if asked."""

    def train_encoding(csv=False, keys=None, **columns):
        table = pd.DataFrame({name: (list(cells) * ROWS)[:ROWS] for name, cells in columns.items()})
        table = table.assign(noise=np.arange(ROWS) / 7, churn=[0, 1, 1, 0] * (ROWS // 4))
        source = save_file(table.to_csv(index=False), "train.csv") if csv else table
        encoding = prepare_table(source, split={"time": "none"}, **keys or {}).encoding
        return Encoding.from_json(json.loads(json.dumps(encoding.to_json())))

    return train_encoding


def build_frame(**columns):
    return pd.DataFrame(columns).assign(noise=1.0)


def get_values(encoding, table, **options):
    return read_rows(encoding, table, ParseOptions(**options)).columns[0].values


def get_notes(encoding, table):
    return " ".join(read_rows(encoding, table, ParseOptions()).notes)


def write_workbook(table, path, percent=()):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        table.to_excel(book, index=False)
        for name in percent:
            for row in book.sheets["Sheet1"].iter_rows(min_row=2):
                row[table.columns.get_loc(name)].number_format = "0.0%"
    return path


def build_random_table(random):
    days = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(20_000, size=ROWS), "D")
    table = pd.DataFrame(
        {
            "amount": random.uniform(0, 10.0 ** random.integers(1, 6), ROWS).round(3),
            "count": random.integers(900, 3000, ROWS),
            "share": random.integers(0, 100, ROWS) / 100,
            "born": days,
            "member": random.random(ROWS) < 0.5,
            "code": random.choice(["007", "012", "0450"], ROWS),
            "town": random.choice(["Zürich", "Average", "Oslo, East"], ROWS),
            "churn": np.arange(ROWS) % 2,
        }
    )
    return table.assign(amount=table.amount.mask(random.random(ROWS) < 0.1))


def as_csv(dates="%Y-%m-%d", formatter=lambda table: table, **dialect):
    def save(table, path):
        formatter(table).to_csv(
            path := path.with_suffix(".csv"), index=False, date_format=dates, **dialect
        )
        return path

    return save


def as_parquet(table, path):
    table.to_parquet(path := path.with_suffix(".parquet"))
    return path


def format_numbers(table):
    percentages = table.share.map("{:.0%}".format)
    return table.assign(share=percentages, count=table["count"].map("{:,}".format))


# Each format, and the options that say how it is written.
FORMATS = {
    "frame": (lambda table, _: table, {}),
    "retyped": (lambda table, _: table.astype({"code": int, "member": int}), {}),
    "parquet": (as_parquet, {}),
    "workbook": (
        lambda table, path: write_workbook(table, path.with_suffix(".xlsx"), ["share"]),
        {},
    ),
    "iso": (as_csv(), {"decimal": "point"}),
    "german": (
        as_csv("%d.%m.%y", sep=";", decimal=",", encoding="cp1252"),
        {"decimal": "comma", "date_order": "dmy"},
    ),
    "american": (as_csv("%m/%d/%Y", format_numbers), {"decimal": "point", "date_order": "mdy"}),
    "british": (as_csv("%d/%m/%Y", sep="\t"), {"decimal": "point", "date_order": "dmy"}),
}


@pytest.mark.parametrize("trained_as", FORMATS)
def test_a_row_is_the_same_alone_among_others_and_in_each_format(
    trained_as, prepare_table, tmp_path
):
    random = np.random.default_rng(list(FORMATS).index(trained_as))
    table = build_random_table(random)
    source = FORMATS[trained_as][0](table, tmp_path / "train")
    encoding = prepare_table(source, categories=["code"]).encoding
    expected = encode_table(encoding, source)
    for name, (save, options) in FORMATS.items():
        for rows in (random.permutation(ROWS)[:count] for count in (1, 1, 3, ROWS)):
            new = save(table.iloc[rows], tmp_path / "new")
            # Nothing in 3/4/2024 shows that it is not written as in training.
            swapped = {name, trained_as} == {"american", "british"}
            try:
                x = encode_table(
                    encoding, new, date_order=options["date_order"] if swapped else None
                )
            except InputError as error:
                assert name != trained_as
                assert any(f"--{option}" in str(error) for option in ("decimal", "date", "perc"))
                x = encode_table(encoding, new, percent="fraction", **options)
            np.testing.assert_allclose(x, expected[rows], atol=1e-5, err_msg=f"{name} {rows}")


def test_the_order_of_day_and_month_comes_from_training_or_an_option(fit_encoding):
    iso = fit_encoding(a=["2024-01-05", "2024-03-20", "2024-11-02"])
    for cells in (["3/4/2024"], ["3/4/2024", "3/13/2024"]):
        with pytest.raises(InputError, match=r"'a' has '3/4/2024' in row 1.*--date-order"):
            get_values(iso, build_frame(a=cells))
    march = get_values(iso, build_frame(a=["2024-03-04", "2024-03-13"]))
    assert_equal(get_values(iso, build_frame(a=["3/4/2024", "3/13/2024"]), date_order="mdy"), march)
    assert_equal(get_values(iso, build_frame(a=["3/13/2024"])), march[1:])
    american = fit_encoding(a=["1/5/2024", "3/20/2024", "11/2/2024"])
    assert_equal(get_values(american, build_frame(a=["3/4/2024"])), march[:1])
    with pytest.raises(InputError, match="--date-order"):
        get_values(american, build_frame(a=["4/3/2024", "13/3/2024"]))


def test_an_order_that_no_new_date_confirms_is_reported(fit_encoding):
    british = fit_encoding(a=["13/1/2024", "20/3/2024", "2/11/2024"])
    messages = get_notes(british, build_frame(a=["3/4/2024", "5/6/2024"]))
    assert re.search(r"'3/4/2024' in row 1 is read day first.*--date-order mdy", messages)
    for cells in (["3/4/2024", "25/6/2024"], ["4/4/2024"], ["2024-04-03"]):
        assert get_notes(british, build_frame(a=cells)) == ""


@pytest.mark.parametrize(
    "born", [["14/03/55", "21/07/68", "15/09/92"], ["1955-03-14", "1992-09-15"]]
)
def test_the_century_comes_from_training(born, fit_encoding):
    encoding = fit_encoding(a=born)
    long = get_values(encoding, build_frame(a=["14/03/1955", "14/03/1940", "14/03/2003"]))
    assert_equal(get_values(encoding, build_frame(a=["14/03/55", "14/03/40", "14/03/03"])), long)


@pytest.mark.parametrize("csv", [False, True])
def test_a_time_that_lost_its_zone_is_rejected(csv, fit_encoding):
    local = pd.date_range("2024-01-01", periods=3, freq="5h", tz="America/New_York")
    encoding, expected = fit_encoding(csv, a=local), [moment.timestamp() for moment in local]
    for cells in (local, local.astype(str), local.tz_convert("UTC")):
        assert_equal(get_values(encoding, build_frame(a=cells)), expected)
    for cells in (local.tz_localize(None), ["2024-01-01 05:00"]):
        with pytest.raises(InputError, match=r"'a' has '2024-01-01.*no time zone"):
            get_values(encoding, build_frame(a=cells))
    in_utc = fit_encoding(csv, a=local.tz_convert("UTC"))
    assert_equal(get_values(in_utc, build_frame(a=local.tz_convert(None))), expected)


def test_a_century_that_is_unknown_needs_an_option(fit_encoding):
    encoding = fit_encoding(a=["1890-03-14", "2010-09-15", "1950-01-01"])
    with pytest.raises(InputError, match="--last-year"):
        get_values(encoding, build_frame(a=["14/03/05"]))
    assert_equal(
        get_values(encoding, build_frame(a=["14/03/05"]), last_year=1950),
        get_values(encoding, build_frame(a=["1905-03-14"])),
    )


def test_an_ambiguous_mark_is_never_resolved_by_other_rows(fit_encoding, save_file):
    encoding = fit_encoding(csv=True, a=[0.5, 900.25, 4000.0])
    for rest in ("", "0,5;1\n"):
        path = save_file(f"a;noise\n1,234;1\n{rest}")
        with pytest.raises(InputError, match=r"'a' has '1,234' in row 2.*--decimal"):
            get_values(encoding, path)
        assert get_values(encoding, path, decimal="comma")[0] == 1.234
    assert get_values(encoding, save_file('a,noise\n"1,234",1\n'))[0] == 1234
    with pytest.raises(InputError, match="--decimal"):
        get_values(encoding, save_file('a,noise\n"1,234","0,5"\n'))


def test_percentages(fit_encoding, tmp_path):
    points = fit_encoding(a=["0%", "40%", "90%"])
    formatted = write_workbook(build_frame(a=[0.15, 0.005]), tmp_path / "new.xlsx", ["a"])
    assert_equal(get_values(points, formatted), [15, 0.5])
    assert_equal(get_values(points, build_frame(a=[15, 0])), [15, 0])
    with pytest.raises(InputError, match=r"'a' has '0.15' in row 1.*--percent"):
        get_values(points, build_frame(a=[0.15]))
    assert_equal(get_values(points, build_frame(a=[0.15]), percent="fraction"), [15])
    fractions = fit_encoding(a=[0, 0.4, 0.9])
    assert_equal(get_values(fractions, formatted), [0.15, 0.005])
    assert_equal(get_values(fractions, build_frame(a=["15%"])), [0.15])


@pytest.mark.parametrize("cells", [["€20"], ["15%"], ["$5", "£5"]])
def test_another_unit_is_rejected(cells, fit_encoding):
    with pytest.raises(InputError, match=re.escape(f"'a' has '{cells[0]}'")):
        get_values(fit_encoding(a=["$5", "$70", "$1,200"]), build_frame(a=cells))


@pytest.mark.parametrize(
    ("labels", "respelled"),
    [
        ([True, False], [1, 0]),
        ([True, False], ["1", "0.0"]),
        (["Yes", "No"], [True, False]),
        (["1", "0"], ["TRUE", "false"]),
        (["007", "012", "A1"], [7, 12.0]),
        (["1.50", "2.25"], [1.5, 2.25]),
        (["5%", "10%"], [0.05, 0.1]),
        (["2024-01-05", "2024-02-01"], pd.to_datetime(["2024-01-05", "2024-02-01"])),
    ],
)
def test_a_label_is_known_in_another_spelling(labels, respelled, fit_encoding):
    encoding = fit_encoding(a=labels, keys={"categories": ["a"]})
    assert_equal(
        encode_table(encoding, build_frame(a=respelled)),
        encode_table(encoding, build_frame(a=labels[:2])),
    )
    assert get_notes(encoding, build_frame(a=respelled)) == ""


def test_true_is_one_among_numbers(fit_encoding):
    assert_equal(get_values(fit_encoding(a=[0, 1]), build_frame(a=[True, False])), [1, 0])


def test_a_number_that_may_be_two_labels_is_rejected(fit_encoding):
    encoding = fit_encoding(a=["007", "7", "x"])
    assert len(np.unique(encode_table(encoding, build_frame(a=["007", "7"])), axis=0)) == 2
    with pytest.raises(InputError, match="may be the label"):
        encode_table(encoding, build_frame(a=[7]))


def test_new_labels_are_counted_and_a_column_of_them_is_rejected(fit_encoding):
    encoding = fit_encoding(a=["male", "female"])
    assert "2 rows with a label in 'a' that is new" in get_notes(
        encoding, build_frame(a=["x", "male", "x"])
    )
    with pytest.raises(InputError, match="--new-labels"):
        encode_table(encoding, build_frame(a=["M", "F"] * 3))
    assert len(encode_table(encoding, build_frame(a=["M", "F"] * 3), new_labels=True)) == 6


@pytest.mark.parametrize("token", ["NA", "None"])
def test_a_label_that_pandas_takes_for_a_null_is_found_again(token, fit_encoding, tmp_path):
    encoding, path = fit_encoding(csv=True, a=["EU", token, "AS"]), tmp_path / "train.csv"
    assert_equal(encode_table(encoding, pd.read_csv(path)), encode_table(encoding, path))


@pytest.mark.parametrize(("one", "other"), [("T", "t"), ("a_b", "ab"), ("lag -1", "lag 1")])
@pytest.mark.parametrize("is_used", [True, False])
def test_a_missing_column_is_not_filled_from_a_similar_name(one, other, is_used, fit_encoding):
    encoding = fit_encoding(**{one: [1.5, 2, 7], other: [3, 9] if is_used else [3]})
    with pytest.raises(InputError, match=f"no column '{one}'"):
        encode_table(encoding, build_frame(**{other: [3]}))


def test_a_duplicate_name_is_rejected(fit_encoding, save_file):
    with pytest.raises(InputError, match="two columns called 'a'"):
        encode_table(fit_encoding(a=[1.5, 2, 7]), save_file("a,noise,a\n1,2,3\n"))


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ("Good,0.5,1\nPoor,0.1,2\nAverage,0.3,3\n", 3),
        ("Good,0.5,1\nPoor,0.1,3\nAverage,0.3,2\n", 3),
        ("Good,0.5,1\nPoor,0.1,2\nTotal,0.9,3\n", 3),
        ("Good,0.5,1\nPoor,0.1,2\nTotal,0.6,3\n", 2),
        ("Good,0.5,1\nPoor,0.1,2\n,,\nTotal,0.6,3\n", 2),
        (",,\nGood,0.5,1\n,,\nPoor,,\n,,\n", 5),
        ("Good,0.5,1\n,,\nFair,,\n", 3),
        ("Good,0.5,1\n\nPoor,0.1,2\n\n", 2),
        ("", 0),
    ],
)
def test_each_row_gives_a_row(rows, count, fit_encoding, save_file):
    encoding = fit_encoding(rating=["Good", "Poor", "Average"], x=[0.1, 0.7])
    assert len(encode_table(encoding, save_file("rating,x,noise\n" + rows))) == count


@pytest.mark.parametrize("empty", ["", '""'])
def test_an_empty_cell_of_the_only_column_is_a_row(empty, prepare_table, people, save_file):
    encoding = prepare_table(people[["age", "churn"]]).encoding
    assert_equal(get_values(encoding, save_file(f"age\n30\n{empty}\n50\n\n")), [30, np.nan, 50])


def test_a_table_that_trains_is_predicted_with_its_invalid_tokens(prepare_table, people):
    table = people.astype(str)
    table.loc[3, ["balance", "joined"]] = "about 5", "soon"
    encoding = prepare_table(table).encoding
    assert len(encode_table(encoding, table)) == 80
    assert "1 token in 'balance': taken as missing" in get_notes(encoding, table)


def test_one_written_date_among_many_iso_dates_is_not_overlooked(prepare_table):
    table = pd.DataFrame({"a": ["2024-01-05", "2024-06-01"] * 2000, "churn": [0, 1] * 2000})
    table.loc[1:2, "a"] = "3/4/2024", "3/14/2024"
    assert prepare_table(table, split={"test": 0}).encoding.readings[0].date_order == "mdy"


def test_the_sheet_that_trained_is_the_one_predicted(prepare_table, people, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        people.to_excel(book, sheet_name="All", index=False)
        people[:30].to_excel(book, sheet_name="Some", index=False)
    encoding = prepare_table(path, sheet="Some").encoding
    assert [len(encode_table(encoding, path, sheet=name)) for name in (None, "All")] == [30, 80]


def test_numbered_columns_keep_their_numbers(prepare_table):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 4)))
    encoding = prepare_table(table, "1").encoding
    for features in (table[[3, 0, 2]], pd.DataFrame(table[[0, 2, 3]].to_numpy())):
        assert_equal(encode_table(encoding, features), encode_table(encoding, table))
