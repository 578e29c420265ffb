import json
import random

from sweep.storage import journal as journal_module
from sweep.storage.directory import lock_run
from sweep.storage.journal import Journal, JournalReader, iter_reports, read_history


def write_random_journal(path, seed):
    rng, journal = random.Random(seed), Journal(path)
    steps = dict.fromkeys(range(6), 0)
    for _ in range(60):
        trial = rng.choice(list(steps))
        steps[trial] += 1
        metrics = {"loss": rng.random()}
        journal.append_record(
            "reported", trial=trial, step=steps[trial], elapsed_seconds=1.0, metrics=metrics
        )
        if rng.random() < 0.1 and len(steps) > 2:
            del steps[trial]
            results = [{"trial": trial, "status": "ok"}]
            journal.append_record("completed", results=results, shape=None, seconds=1.0)
    return path.read_bytes()


def test_reading_in_parts_equals_reading_the_whole(tmp_path):
    contents, path = write_random_journal(tmp_path / "whole", seed=0), tmp_path / "parts"
    reader = JournalReader(path)
    for size in [*sorted(random.Random(0).sample(range(len(contents)), 40)), len(contents)]:
        path.write_bytes(contents[:size])
        assert reader.update_history() == read_history(path)
    for trial, offsets in reader.report_offsets.items():
        expected = [report for report in iter_reports(path) if report.trial == trial]
        assert expected and list(iter_reports(path, offsets)) == expected


def test_a_replaced_journal_is_read_from_its_start(tmp_path):
    reader = JournalReader(path := tmp_path / "journal")
    for seed in range(4):
        path.unlink(missing_ok=True)
        write_random_journal(path, seed)
        assert reader.update_history() == read_history(path)
    path.unlink()
    assert not reader.update_history().results


def test_starting_a_run_reads_each_line_once(tmp_path, monkeypatch):
    manifest, lines = {"identity": {"seed": 0}}, []
    with lock_run(tmp_path, manifest, b"") as journal:
        for size in range(5):
            journal.append_record("sizes", sizes={"units": size})
    parse_line = journal_module._parse_line
    monkeypatch.setattr(
        journal_module, "_parse_line", lambda *args: lines.append(args[2]) or parse_line(*args)
    )
    with lock_run(tmp_path, manifest, b""):
        assert [json.loads(line)["sizes"]["units"] for line in lines] == list(range(5))
