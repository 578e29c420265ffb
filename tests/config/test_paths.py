from pathlib import Path

import pytest

import sweep
from sweep.config import paths
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.storage.remote import store

INVALID_URLS = [
    "GS://bucket/secret",
    "file:///secret",
    "s3://key:secret@bucket/run",
    "s3://key:secret/more@bucket/run",
    "s3://secret@bucket/run",
    "s3://bucket/run?secret_key=secret",
    "s3://bucket/../secret",
    "s3://../secret",
    "s3:///secret",
]


@pytest.mark.parametrize("url", INVALID_URLS)
def test_an_invalid_url_is_rejected_and_not_repeated(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "connect_to_bucket", lambda *_: pytest.fail("connected"))
    for call in (
        lambda: build_run_config([f"out={url}"]),
        lambda: build_run_config([f"warm_start={url}"]),
        lambda: build_run_config(["dataset=file", f"dataset.path={url}"]),
        lambda: sweep.open_run(url),
    ):
        with pytest.raises(InputError, match="must") as raised:
            call()
        assert "secret" not in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url", ["s3://bucket/a b/ü", "S3://bucket//a b/ü/", Path("s3://bucket/a b/ü")]
)
def test_a_url_maps_to_one_cache_directory_and_back(url, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    directory = paths.get_local_path("out", url)
    assert directory.is_relative_to(tmp_path)
    assert paths.get_location(directory) == "s3://bucket/a b/ü"
    assert paths.get_location(tmp_path) == str(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
    assert paths.get_local_path("out", url) != directory
