"""No write primitive follows a symbolic link out of a run directory."""

import pytest

from sweep.errors import InputError
from sweep.storage import files


@pytest.fixture
def run_directory(tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


@pytest.fixture
def outside_file(tmp_path):
    """A file outside the run, whose directory must be unchanged after the test."""
    path = tmp_path / "outside" / "kept.txt"
    path.parent.mkdir()
    path.write_text("kept")
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "kept"


@pytest.mark.parametrize("suffix", ["", files.PARTIAL_SUFFIX])
@pytest.mark.parametrize("target_name", ["kept.txt", "missing.txt"])
def test_atomic_write_replaces_a_link(run_directory, outside_file, suffix, target_name):
    (run_directory / f"report.html{suffix}").symlink_to(outside_file.with_name(target_name))
    files.write_atomically(run_directory / "report.html", b"new")
    assert [path.name for path in run_directory.iterdir()] == ["report.html"]
    assert (run_directory / "report.html").read_bytes() == b"new"


def test_failed_atomic_write_keeps_the_old_file(run_directory):
    files.write_atomically(path := run_directory / "file", b"old")
    with pytest.raises(FileNotFoundError), files.open_atomically(path) as file:
        file.write(b"new")
        (run_directory / "missing").read_bytes()
    assert [path.read_bytes() for path in run_directory.iterdir()] == [b"old"]


@pytest.mark.parametrize("target_name", ["kept.txt", "missing.txt"])
def test_append_rejects_a_link(run_directory, outside_file, target_name):
    (run_directory / files.JOURNAL).symlink_to(outside_file.with_name(target_name))
    with pytest.raises(InputError, match=r"journal\.jsonl is a symbolic link"):
        files.open_for_append(run_directory / files.JOURNAL)


def test_append_creates_and_extends(run_directory):
    for line in (b"a\n", b"b\n"):
        with files.open_for_append(run_directory / files.JOURNAL) as file:
            file.write(line)
    assert (run_directory / files.JOURNAL).read_bytes() == b"a\nb\n"


@pytest.mark.parametrize("operation", [files.make_directory, files.remove_directory])
@pytest.mark.parametrize("relative_path", ["trials", "trials/outside", "../outside", "ABSOLUTE"])
def test_directory_outside_is_rejected(run_directory, outside_file, operation, relative_path):
    (run_directory / "trials").symlink_to(run_directory.parent)
    with pytest.raises(InputError, match=r"symbolic link|must be inside"):
        operation(run_directory, relative_path.replace("ABSOLUTE", str(outside_file.parent)))


def test_run_directory_itself_may_be_a_link(run_directory, tmp_path):
    (tmp_path / "link").symlink_to(run_directory)
    files.make_directory(tmp_path / "link", "trials/3")
    assert (run_directory / "trials/3").is_dir()


def test_json_keeps_text_that_is_not_valid_unicode(run_directory):
    value = {"error": "caf\udce9 \\\udce9 é"}
    files.write_json(run_directory / files.SUMMARY, value)
    assert files.read_json(run_directory / files.SUMMARY) == value
