import json
import os

import pytest

from sweep.errors import InputError
from sweep.storage import files
from sweep.storage.directory import lock_run
from sweep.storage.journal import Journal, read_history
from sweep.storage.manifest import read_manifest

MANIFEST = {"identity": {"seed": 0, "space": {"units": {"high": 64}}}}


def make_completed_record(trial):
    return {"results": [{"trial": trial, "status": "ok"}], "shape": None, "seconds": 1.0}


def test_a_journal_truncated_at_any_byte_keeps_its_complete_records(tmp_path):
    path = tmp_path / "journal"
    journal = Journal(path)
    for trial in range(2):
        journal.append_record("completed", **make_completed_record(trial))
    contents = path.read_bytes()
    for length in range(len(contents) + 1):
        path.write_bytes(contents[:length])
        kept = list(range(contents[:length].count(b"\n")))
        assert list(read_history(path).results) == kept
        Journal(path).append_record("completed", **make_completed_record(9))
        assert list(read_history(path).results) == [*kept, 9]


def test_a_corrupt_line_is_reported_and_not_modified(tmp_path):
    path = tmp_path / "journal"
    path.write_bytes(damaged := b'{"kind":"finished"}\n{"kind":"res\n{"kind":"finished"}\n')
    with pytest.raises(InputError, match="line 2 is damaged"):
        Journal(path)
    assert path.read_bytes() == damaged


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    files.write_atomically(tmp_path / "a", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        files.write_atomically(tmp_path / "a", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}


def test_another_identity_is_refused_by_its_difference(tmp_path):
    with lock_run(tmp_path, MANIFEST, b"first"):
        pass
    other = {"identity": {"seed": 0, "space": {"units": {"high": 32}}}}
    raises = pytest.raises(InputError, match=r"space\.units\.high was 64 and is now 32")
    with raises, lock_run(tmp_path, other, b"second"):
        pass
    assert (tmp_path / files.CONFIG).read_bytes() == b"first"


def test_a_second_lock_is_rejected(tmp_path):
    raises = pytest.raises(InputError, match="another process")
    with lock_run(tmp_path, MANIFEST, b""), raises, lock_run(tmp_path, MANIFEST, b""):
        pass


@pytest.mark.parametrize("name", ["notes.txt", files.CONFIG, files.MANIFEST, files.REPORT])
def test_a_directory_that_is_not_a_run_is_not_modified(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not a run"), lock_run(tmp_path, MANIFEST, b""):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_partially_created_directory_is_reused(tmp_path):
    for name in (files.LOCK, files.CONFIG, files.MANIFEST + files.PARTIAL_SUFFIX):
        (tmp_path / name).touch()
    with lock_run(tmp_path, MANIFEST, b""):
        assert read_manifest(tmp_path)["identity"] == MANIFEST["identity"]


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / files.MANIFEST).write_text(json.dumps({"format": files.FORMAT + 1, **MANIFEST}))
    with pytest.raises(InputError, match="upgrade"):
        read_manifest(tmp_path)
