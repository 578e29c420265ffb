import numpy as np
import pandas as pd
import pytest

from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings


@pytest.fixture
def people() -> pd.DataFrame:
    """A small table with a column of every kind."""
    random, rows = np.random.default_rng(0), 80
    joined = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            "customer_id": [f"C{n:04}" for n in range(rows)],
            "joined": joined.strftime("%Y-%m-%d"),
            "balance": random.normal(2000, 4000, rows).round(2),
            "age": np.where(np.arange(rows) % 9 == 4, np.nan, random.integers(18, 80, rows)),
            "home town": random.choice(["Zürich", "New York", "Oslo, East"], rows),
            "active": random.choice([True, False], rows),
            "churn": random.choice(["Yes", "No"], rows),
        }
    )


@pytest.fixture
def prepare_table():
    """Prepare a DataFrame or a file. Keys other than `split` are the data set's."""

    def run_prepare(table, target="churn", split=None, **keys):
        frame = table if isinstance(table, pd.DataFrame) else None
        path = None if frame is not None else str(table)
        dataset = DatasetSettings("file", path, target, **keys)
        return prepare_data(dataset, SplitSettings(**split or {}), frame)

    return run_prepare


@pytest.fixture
def save_file(tmp_path):
    """Write text or bytes to a file, untranslated."""

    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
