"""The paper's data sets."""

import hashlib
import io
import os
import subprocess
import sys
import threading
import zipfile
from dataclasses import fields, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from sweep.data.apply import encode_table
from sweep.data.paper import datasets
from sweep.data.prepare import prepare_data
from sweep.data.settings import DATASETS, DatasetSettings, SplitSettings
from sweep.errors import InputError

ROOT = Path(__file__).parents[2]
HEART = ROOT / "sweep/data/heart/heart_disease.csv"


def prepare_named(name, path=None, **split):
    return prepare_data(DatasetSettings(name, path and str(path)), SplitSettings(**split))


@pytest.fixture
def cardio(tmp_path):
    """A synthetic file in the High-Level set's form, with three outliers."""
    random = np.random.default_rng(0)
    columns = datasets.NAMED_DATASETS["high_level"].columns
    table = pd.DataFrame(random.random((100, 13)) < 0.15, columns=columns).astype(int)
    table[["age", "height", "weight", "ap_hi", "ap_lo"]] = random.integers(100, 150, (100, 5))
    table["id"] = range(100)
    table.loc[:2, "ap_hi"] = 16020
    table.to_csv(tmp_path / "cardio_train.csv", sep=";", index=False)
    return tmp_path / "cardio_train.csv"


@pytest.fixture
def kaggle(tmp_path, monkeypatch):
    """The real kagglehub, connected to a loopback mock that serves `content` in an archive."""
    from kagglesdk import kaggle_env

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            kind, body = "application/json", b'{"currentVersionNumber": 1}'
            if self.path.endswith("DownloadDataset"):
                server.downloads += 1
                with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
                    zipped.writestr("cardio_train.csv", server.content)
                kind, body = "application/zip", archive.getvalue()
            self.send_response(200 if server.content else 503)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.downloads = b"", 0
        for name in list(os.environ):
            if name.startswith(("KAGGLE", "COLAB", "TBE_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        for name in ("HOME", "XDG_CACHE_HOME", "KAGGLEHUB_CACHE", "KAGGLE_CONFIG_DIR"):
            monkeypatch.setenv(name, str(tmp_path / "cache"))
        for environment in kaggle_env.KaggleEnv:
            address = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setitem(kaggle_env._env_to_endpoint, environment, address)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "rows", "positive_count"), [("cleveland", 303, 139), ("combined", 920, 509)]
)
def test_shipped_sets_are_filled_and_standardised(name, rows, positive_count):
    result = prepare_named(name, test=0)
    fold = result.folds[0]
    assert sum(result.counts.values()) == rows
    assert fold.train.y.sum() + fold.validation.y.sum() == positive_count
    assert result.test.x.shape == (0, 13)
    np.testing.assert_allclose(fold.train.x.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(fold.train.x.std(axis=0), 1, atol=1e-4)


def test_the_uci_format_is_read(save_file):
    table = pd.read_csv(HEART)
    path = save_file(table.to_csv(header=False, index=False, na_rep="?"), "processed.data")
    result = prepare_named("combined")
    assert prepare_named("combined", path).fingerprint == result.fingerprint
    unknown = table.assign(chol=table.chol.replace(0, np.nan))
    expected = encode_table(result.encoding, unknown)
    np.testing.assert_array_equal(encode_table(result.encoding, path), expected)


def test_high_level_loses_its_outliers_only_in_training(cardio):
    result = prepare_named("high_level", cardio)
    assert sum(result.counts.values()) == 97
    assert encode_table(result.encoding, cardio).shape == (100, 11)
    with pytest.raises(InputError, match="is not the combined_kaggle data"):
        prepare_named("combined_kaggle", cardio)


def test_a_bad_download_is_fetched_again_and_a_good_one_once(cardio, kaggle, monkeypatch):
    known = datasets.NAMED_DATASETS["high_level"]
    file = replace(known.kaggle, sha256=hashlib.sha256(cardio.read_bytes()).hexdigest())
    monkeypatch.setitem(datasets.NAMED_DATASETS, "high_level", replace(known, kaggle=file))
    kaggle.content = cardio.read_bytes()[:500]
    with pytest.raises(InputError, match=r"SHA-256 differs.*run the command again"):
        prepare_named("high_level")
    kaggle.content = cardio.read_bytes()
    assert prepare_named("high_level").fingerprint == prepare_named("high_level").fingerprint
    assert kaggle.downloads == 2

    cached = cardio.parent / "cache/zoomsweep/cardio_train.csv"
    cached.write_text("spoilt")
    with pytest.raises(InputError, match="delete it"):
        prepare_named("high_level")
    cached.unlink()
    assert (
        prepare_named("high_level").fingerprint == prepare_named("high_level", cardio).fingerprint
    )


def test_a_failed_download_says_what_to_get_and_where_to_put_it(kaggle):
    with pytest.raises(InputError, match=r"datasets/johnsmith88.*cache/zoomsweep/heart\.csv"):
        prepare_named("combined_kaggle")


@pytest.mark.parametrize("name", DATASETS)
def test_each_data_set_has_a_config_of_known_keys(name):
    keys = yaml.safe_load((ROOT / "conf" / "dataset" / f"{name}.yaml").read_text())
    assert keys["name"] == name
    assert set(keys) <= {field.name for field in fields(DatasetSettings)}


def test_imports_stay_light():
    script = (
        "import sys, sweep.data.settings; assert 'numpy' not in sys.modules;"
        "import sweep.data.prepare; assert not {'scipy', 'sklearn', 'kagglehub'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
