"""Runs in an object store that is a dictionary. `make rehearse` uses a real S3 server."""

import io
import itertools
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs

import sweep
from sweep.config.paths import get_local_path
from sweep.dashboard import downloads
from sweep.dashboard.run_cache import find_shown_runs
from sweep.errors import InputError, RunError
from sweep.storage import files
from sweep.storage.directory import lock_run
from sweep.storage.journal import read_history
from sweep.storage.location import fetch_run, fetch_runs, fetch_trial_files, find_runs
from sweep.storage.remote import lease, mirror, store
from sweep.storage.trial_files import TrialFileStore, get_checkpoint_path

URL, MANIFEST = "s3://bucket/run", {"identity": {"seed": 0}}
RELEASED_RUNS = find_runs(Path(__file__).with_name("released"))


class MemoryBucket:
    """The part of `pyarrow.fs.FileSystem` that is used. An object appears when it is closed."""

    def __init__(self):
        self.objects = {}  # by key: the contents and the modification time
        self.error = None
        self.on_request = lambda key: None
        self.on_change = lambda: None
        self._clock, self._lock = itertools.count(int(time.time())), threading.Lock()

    def get_file_info(self, target):
        key = getattr(target, "base_dir", target)
        objects = self._start_request(key)
        infos = {
            path: fs.FileInfo(path, fs.FileType.File, size=len(data), mtime_ns=seconds * 10**9)
            for path, (data, seconds) in objects.items()
        }
        if isinstance(target, str):
            is_bucket = key == "bucket"
            kind = fs.FileType.Directory if is_bucket else fs.FileType.NotFound
            return infos.get(key) or fs.FileInfo(key, kind)
        names = [path.removeprefix(f"{key}/") for path in infos if path.startswith(f"{key}/")]
        paths = {f"{key}/{name if target.recursive else name.split('/')[0]}" for name in names}
        return [infos.get(path) or fs.FileInfo(path, fs.FileType.Directory) for path in paths]

    def open_input_file(self, key):
        if key not in (objects := self._start_request(key)):
            raise FileNotFoundError(2, key)
        return pa.BufferReader(objects[key][0])

    def open_output_stream(self, key, *_):
        key.encode()

        class Stream:
            write = (buffer := io.BytesIO()).write

            def close(stream):
                self.put_object(key, stream.buffer.getvalue())

        return Stream()

    def put_object(self, key, data):
        self._change_objects(key, lambda objects: objects | {key: (data, next(self._clock))})

    def delete_file(self, key):
        self._change_objects(key, lambda objects: {k: objects[k] for k in objects if k != key})

    def delete_dir(self, key):
        for path in self.objects:
            if path.startswith(f"{key}/"):
                self.delete_file(path)

    def _start_request(self, key):
        self.on_request(key)
        if self.error:
            raise OSError(self.error)
        return self.objects

    def _change_objects(self, key, change):
        self._start_request(key)
        with self._lock:
            self.objects = change(self.objects)
            self.on_change()


@pytest.fixture(autouse=True)
def bucket(monkeypatch, switch_machine):
    bucket = MemoryBucket()
    monkeypatch.setattr(store, "connect_to_bucket", lambda *_: bucket)
    monkeypatch.setattr(store, "RETRY_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(mirror, "UPLOAD_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr("os.fsync", lambda _: None)
    switch_machine()
    return bucket


@pytest.fixture
def switch_machine(monkeypatch, tmp_path):
    """Continue with an empty cache."""
    indices = itertools.count()
    return lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"machine{next(indices)}"))


@contextmanager
def open_driver(url=URL, manifest=MANIFEST):
    with lock_run(fetch_run(url), manifest, b"{}") as journal:
        yield journal


def complete_trial(journal, trial, names=("model",), contents=None):
    trial_files = TrialFileStore(journal.path.parent)
    for name in names:
        path = Path(files.get_trial_path(trial), name)
        trial_files.append_chunk(path, contents or b"%d" % trial)
    results = [{"trial": trial, "status": "ok"}]
    journal.append_record("completed", results=results, shape=None, seconds=1.0)
    trial_files.remove_checkpoint(trial)


def report_step(journal, trial, step):
    trial_files = TrialFileStore(journal.path.parent)
    for name in ("a", "b/c"):
        trial_files.append_chunk(get_checkpoint_path(trial, f"step{step}") / name, b"%d" % step)
    fields = {"elapsed_seconds": 1.0, "metrics": {}, "checkpoint": f"step{step}"}
    journal.append_record("reported", trial=trial, step=step, **fields)
    trial_files.remove_checkpoint(trial, f"step{step - 1}")


def read_stored_trials(url=URL):
    return list(read_history(fetch_run(url) / files.JOURNAL).results)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_upload(bucket, journal):
    suffix = f"-{journal.path.stat().st_size:012}"
    wait_until(lambda: any(key.endswith(suffix) for key in bucket.objects))


def test_the_store_can_be_resumed_after_any_request(bucket, switch_machine, monkeypatch):
    monkeypatch.setattr(mirror, "_MAX_SEGMENT_COUNT", 3)
    rng, snapshots, steps = random.Random(0), [], dict.fromkeys(range(3), 0)
    bucket.on_change = lambda: snapshots.append(bucket.objects)
    bucket.on_request = lambda _: time.sleep(0.0005)  # so that the driver overtakes the mirror
    with open_driver() as journal:
        for index in range(60):
            trial = rng.choice(list(steps))
            steps[trial] += 1
            report_step(journal, trial, steps[trial])
            if steps[trial] == 5:
                complete_trial(journal, trial)
                steps[max(steps) + 1] = 0
                del steps[trial]
            if index % 10 == 0:
                wait_for_upload(bucket, journal)
    contents, bucket.on_request = journal.path.read_bytes(), lambda _: None
    switch_machine()
    checkpoint_count = 0
    for bucket.objects in snapshots:
        directory = fetch_run(URL, *files.SUBDIRECTORIES)
        history = read_history(directory / files.JOURNAL)
        for trial in history.results:
            assert (directory / f"trials/{trial}/model").read_text() == str(trial)
        for trial, report in history.last_reports.items():
            checkpoint = directory / get_checkpoint_path(trial, report.checkpoint)
            assert [(checkpoint / name).read_text() for name in ("a", "b/c")] == [
                str(report.step)
            ] * 2
            checkpoint_count += 1
    assert checkpoint_count and (directory / files.JOURNAL).read_bytes() == contents
    assert sum("/checkpoints/" in key for key in bucket.objects) == 2 * len(history.last_reports)
    assert sum("/.zoomsweep/journal/" in key for key in bucket.objects) == 1


def test_an_outage_delays_the_start_and_the_end_and_loses_nothing(bucket, switch_machine, capsys):
    def start_outage():
        failure_counts, bucket.error = itertools.count(), "NETWORK_CONNECTION"

        def end_outage(_):
            if next(failure_counts) > 10:
                bucket.error = None

        bucket.on_request = end_outage

    start_outage()
    with open_driver() as journal:
        start_outage()
        complete_trial(journal, 0)
    switch_machine()
    assert read_stored_trials() == [0]
    assert "retrying" in capsys.readouterr().err


def test_results_that_were_never_uploaded_survive_in_the_cache(bucket, switch_machine, monkeypatch):
    monkeypatch.setattr(mirror, "FINAL_TIMEOUT_SECONDS", 0)
    with pytest.raises(RunError, match="the same command"), open_driver() as journal:
        complete_trial(journal, 0)
        wait_for_upload(bucket, journal)
        bucket.error = "NETWORK_CONNECTION"
        complete_trial(journal, 1)
    bucket.error = None
    monkeypatch.setattr(lease, "log_message", pytest.fail)  # no wait for this machine's lease
    shutil.rmtree(journal.path.parent / "trials/0")  # as a cache cleaner might
    assert read_stored_trials() == [0, 1]
    with open_driver():
        pass
    switch_machine()
    assert read_stored_trials() == [0, 1]
    for trial in range(2):
        assert (fetch_trial_files(fetch_run(URL), f"trials/{trial}") / "model").exists()


def test_a_second_driver_is_refused_while_the_first_runs(switch_machine):
    with open_driver() as journal:
        switch_machine()
        with pytest.raises(InputError, match=f"already running in {URL}"), open_driver():
            pass
        complete_trial(journal, 0)
    with open_driver() as journal:
        assert list(journal.history.results) == [0]


def test_of_simultaneous_claims_exactly_one_succeeds(bucket):
    rng = random.Random(0)
    bucket.on_request = lambda _: time.sleep(rng.uniform(0, 0.002))

    def hold_lease(url, outcomes):
        try:
            run_lease = lease.acquire_lease(store.ObjectStore(url))
        except InputError:
            return outcomes.append(False)
        outcomes.append(True)
        while len(outcomes) < 4:
            run_lease.renew_claim()

    for index in range(8):
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(hold_lease, [f"{URL}{index}"] * 4, [outcomes := []] * 4))
        assert sum(outcomes) == 1


def test_a_driver_that_lost_its_lease_stops_and_changes_nothing(
    bucket, switch_machine, monkeypatch
):
    monkeypatch.setattr(lease, "TIMEOUT_SECONDS", 0.1)
    stale_bucket, is_connected = MemoryBucket(), threading.Event()
    for name in ("get_file_info", "open_input_file", "put_object", "delete_file"):
        setattr(
            stale_bucket,
            name,
            lambda *args, name=name: is_connected.wait() and getattr(bucket, name)(*args),
        )
    is_connected.set()
    monkeypatch.setattr(store, "connect_to_bucket", lambda *_: stale_bucket)
    with pytest.raises(RunError, match="taken over"), open_driver() as stale_journal:
        complete_trial(stale_journal, 0)
        wait_for_upload(bucket, stale_journal)
        stale_driver = next(key for key in bucket.objects if "/leases/" in key).split("/")[-1]
        is_connected.clear()
        try:
            switch_machine()
            monkeypatch.setattr(store, "connect_to_bucket", lambda *_: bucket)
            with open_driver() as journal:
                complete_trial(journal, 1)
            complete_trial(stale_journal, 1, contents=b"stale")
        finally:
            is_connected.set()
        wait_until(lambda: stale_journal.pending_error)
        complete_trial(stale_journal, 2)
    # A request that was already on its way.
    bucket.put_object(f"bucket/run/.zoomsweep/journal/{stale_driver}.0-9999", b"\n" * 9999)
    switch_machine()
    assert (fetch_run(URL) / files.JOURNAL).read_bytes() == journal.path.read_bytes()
    assert bucket.objects["bucket/run/trials/1/model"][0] == b"1"


def test_keys_never_lead_outside_the_run(bucket, switch_machine, tmp_path):
    names = ["a b", "ü%20", "line\nend", "back\\slash", "\x01", "\udcff", "x/y"]
    with open_driver() as journal:
        complete_trial(journal, 0, names)
    for key in ("../../escaped", "0/../../../escaped", "/escaped", "0/%u002e%u002e/../escaped"):
        bucket.put_object(f"bucket/run/trials/{key}", b"x")
    bucket.put_object("bucket/../escaped/run.json", b"{}")
    switch_machine()
    directory = fetch_run(URL, *files.SUBDIRECTORIES)
    assert set(TrialFileStore(directory).list_files(Path("trials/0"))) == set(names)
    assert find_runs(fetch_runs("s3://bucket")) == [directory]
    assert not list(tmp_path.rglob("escaped"))


def test_no_error_shows_credentials(bucket, monkeypatch, capsys):
    monkeypatch.setattr(store, "RETRY_TIMEOUT_SECONDS", 0.02)
    secrets = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "se/cr+et"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    for code, error_type in (("ACCESS_DENIED", InputError), ("NETWORK_CONNECTION", OSError)):
        bucket.error = f"{code} for AKIDEXAMPLE/s3, 'se/cr+et' at http://user:password@127.0.0.1"
        with pytest.raises(error_type, match=code) as raised:
            fetch_run(URL)
        output = f"{raised.getrepr(style='native')}{capsys.readouterr()}"
        assert not [secret for secret in (*secrets.values(), "password") if secret in output]


@pytest.mark.parametrize("key", ["notes.txt", "data/2020/a.csv", files.CONFIG, files.MODEL])
def test_a_prefix_that_is_not_a_run_is_not_modified(bucket, key):
    bucket.put_object(f"bucket/run/{key}", b"mine")
    with pytest.raises(InputError, match="not a run"), open_driver():
        pass
    assert list(bucket.objects) == [f"bucket/run/{key}"]


def test_a_missing_bucket_and_another_identity_are_refused(switch_machine):
    with pytest.raises(InputError, match="the bucket typo does not exist"):
        fetch_run("s3://typo/run")
    with open_driver():
        switch_machine()
    raises = pytest.raises(InputError, match=f"{URL} holds another run")
    with raises, open_driver(manifest={"identity": {"seed": 1}}):
        pass


def test_a_run_that_was_deleted_from_the_store_does_not_return_from_the_cache(bucket):
    with open_driver() as journal:
        complete_trial(journal, 0)
    bucket.delete_dir("bucket/run")
    with pytest.raises(InputError, match=f"{URL} is not a run"):
        sweep.open_run(URL)
    with open_driver() as journal:
        assert not journal.history.results
    assert not any("/trials/" in key for key in bucket.objects)


def test_deleting_the_cache_during_a_run_deletes_nothing_in_the_store(bucket):
    with pytest.raises((OSError, RunError)), open_driver() as journal:
        complete_trial(journal, 0)
        wait_for_upload(bucket, journal)
        journal.path.parent.rename(journal.path.parent.with_name("deleted"))
    assert read_stored_trials() == [0]
    assert "bucket/run/trials/0/model" in bucket.objects


def test_unchanged_files_are_not_transferred_again(bucket, switch_machine):
    with open_driver() as journal:
        complete_trial(journal, 0)
    for expected_count in (0, 1):
        keys = []
        bucket.on_request = keys.append
        for _ in range(2):
            with open_driver():
                pass
        assert keys.count("bucket/run/trials/0/model") == expected_count
        switch_machine()


@pytest.mark.parametrize("source", RELEASED_RUNS, ids=lambda path: path.name)
def test_a_copied_directory_opens_as_the_same_run(bucket, source):
    for path in source.rglob("*"):
        if path.is_file():
            bucket.put_object(f"bucket/run/{path.relative_to(source)}", path.read_bytes())
    stored, local = sweep.open_run(URL), sweep.open_run(source)
    assert stored.trials.equals(local.trials) and stored.stored.summary == local.stored.summary
    assert stored.stored.location == URL


def test_the_dashboard_follows_a_run_and_its_region_runs(bucket, switch_machine, monkeypatch):
    monkeypatch.setattr(downloads, "POLL_INTERVAL_SECONDS", 0.01)
    for name in ("run-region-1", "other"):
        with open_driver(f"s3://bucket/{name}"):
            pass
    with open_driver() as journal:
        switch_machine()
        with downloads.follow_stored_runs(directory := get_local_path("run", URL)):
            assert list(find_shown_runs(directory)) == ["run", "run-region-1"]
            assert not directory.with_name("other").exists()
            complete_trial(journal, 0)
            wait_until(lambda: read_history(directory / files.JOURNAL).results)
