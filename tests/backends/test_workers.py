"""Workers that fail, run out of memory or lack their GPU, on a real Ray with two simulated GPUs."""

import os
import sys
import time
from dataclasses import replace

import pytest
from ray import cloudpickle

import sweep
from benchmarks.simulated import SimulatedEngine, use_engine
from sweep.__main__ import main
from sweep.backends.pack import gpu
from sweep.backends.pack.engine import Engine
from sweep.backends.start import start_local_ray
from sweep.errors import InputError, RunError

cloudpickle.register_pickle_by_value(sys.modules[__name__])
OVERRIDES = ("search=random", "finalists=0", "space.units.high=64")


@pytest.fixture(scope="module", autouse=True)
def two_gpus():
    with start_local_ray(cpus=2, gpus=2):
        yield


def tag_results(results, tag):
    return [replace(one, metrics=one.metrics | {"train_loss": tag}) for one in results]


class FailingEngine(SimulatedEngine):
    def run_pack(self, pack, on_progress, record_curves):
        if pack.shape.size > 2:
            raise RuntimeError("RESOURCE_EXHAUSTED: out of memory")
        if 3 in pack.trials:
            raise ArithmeticError("bad pack")
        results = super().run_pack(pack, on_progress, record_curves)
        return tag_results(results, pack.shape.size)


def test_a_pack_is_split_until_it_fits_and_one_that_always_fails_is_recorded(tmp_path, capsys):
    with use_engine(FailingEngine, speed=0.1):
        status = main([*OVERRIDES, "trials=60", "compute.device=cpu", f"out={tmp_path}"])
    trials = sweep.open_run(tmp_path).trials
    failed = trials[trials["status"] == "failed"]

    assert (status, len(trials)) == (1, 60)
    assert 3 in failed["trial"].to_list() and len(failed) < 33
    assert set(failed["error"]) == {"ArithmeticError: bad pack"}
    assert trials["train_loss"].max() <= 2
    assert "trials failed; the first with: ArithmeticError: bad pack" in capsys.readouterr().out


class CrashingEngine(SimulatedEngine):
    def run_pack(self, pack, on_progress, record_curves):
        if 3 in pack.trials:
            with self.attempt_log.open("a") as file:
                print(*pack.trials, file=file)
            os._exit(1)
        return super().run_pack(pack, on_progress, record_curves)


def test_only_the_pack_that_kills_its_worker_fails(tmp_path):
    attempt_log, out = tmp_path / "attempts", tmp_path / "run"
    with use_engine(CrashingEngine, speed=0.1, attempt_log=attempt_log):
        main([*OVERRIDES, "trials=60", "compute.device=cpu", f"out={out}"])
    trials, attempts = sweep.open_run(out).trials, attempt_log.read_text().splitlines()

    assert len(trials) == 60 and len(attempts) in (3, 4)
    assert set(trials[trials["status"] != "ok"]["trial"]) == set(map(int, attempts[0].split()))


class PidTaggingEngine(SimulatedEngine):
    def run_pack(self, pack, on_progress, record_curves):
        results = super().run_pack(pack, on_progress, record_curves)
        return tag_results(results, os.getpid())


@pytest.mark.slow
def test_a_worker_that_is_full_of_programs_is_replaced_and_nothing_fails(tmp_path, capfd):
    overrides = ("search=zoom", "trials=20", "finalists=0", "compute.device=cpu", f"out={tmp_path}")
    with use_engine(PidTaggingEngine, max_compiled_layers=1, speed=0.01):
        status = main(overrides)
    trials = sweep.open_run(tmp_path).trials

    assert (status, trials["status"].to_list()) == (0, ["ok"] * 20)
    assert trials["train_loss"].nunique() >= trials["round"].nunique() > 1
    assert "MemoryError" not in "".join(capfd.readouterr())


class GpuTaggingEngine(SimulatedEngine):
    def run_pack(self, pack, on_progress, record_curves):
        gpu_index = int(os.environ["CUDA_VISIBLE_DEVICES"])
        # Neither may finish the run alone while the other is still starting.
        (self.barrier_directory / f"gpu{gpu_index}").touch()
        deadline = time.monotonic() + 60
        while len(list(self.barrier_directory.glob("gpu*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return tag_results(super().run_pack(pack, on_progress, record_curves), gpu_index)


def test_each_gpu_gets_a_worker(tmp_path):
    with use_engine(GpuTaggingEngine, barrier_directory=tmp_path, speed=0.05):
        result = sweep.run(
            *OVERRIDES, "compute.pretend_gpus=true", trials=300, epochs=1500, out=tmp_path / "run"
        )
    assert set(result.trials["train_loss"]) == {0, 1}


class UnusableGpuEngine(SimulatedEngine):
    """The real check of the device, on a machine where the backend finds no GPU."""

    def load_backend(self):
        if self._config.device == "cpu":
            assert not os.environ.get("CUDA_VISIBLE_DEVICES"), "a CPU worker holds a GPU"
            return super().load_backend()
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        return Engine.load_backend(self)


@pytest.mark.slow
def test_a_gpu_that_the_backend_cannot_use_is_named_and_released(tmp_path, capsys):
    with use_engine(UnusableGpuEngine):
        with pytest.raises(InputError, match=r"cannot use.*`gpu` extra"):
            sweep.run(*OVERRIDES, "compute.device=gpu", out=tmp_path / "a")
        result = sweep.run(*OVERRIDES, trials=3, out=tmp_path / "b")
    assert result.summary["environment"]["device"] == "cpu"
    assert "training on the CPU, since this machine has a GPU" in capsys.readouterr().out


class UnloadableEngine(SimulatedEngine):
    def load_backend(self):
        raise ImportError("no backend here")


def test_a_worker_that_cannot_start_says_why(tmp_path):
    with (
        use_engine(UnloadableEngine),
        pytest.raises(RunError, match="ImportError: no backend here"),
    ):
        sweep.run(*OVERRIDES, out=tmp_path)


def test_more_workers_than_gpus_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"compute\.workers \(3\) must not exceed the 2 GPUs"):
        sweep.run("compute.workers=3", out=tmp_path)


def test_a_time_limit_cuts_the_survey_and_keeps_time_for_the_rest(tmp_path, capsys):
    with use_engine():
        result = sweep.run("compute.device=cpu", "time_limit=45s", trials=400, out=tmp_path)
    counts = result.summary["trials"]
    assert 0 < counts["survey"] < 400 and counts["zoom"] > 0 and counts["final"] >= 5
    assert any("fitted in the time limit" in line for line in result.answer)
    assert "will take about" not in capsys.readouterr().out


def test_a_long_run_says_so_at_its_start(tmp_path, monkeypatch):
    def interrupt_at_warning(_, line):
        if "will take about" in line:
            raise KeyboardInterrupt(line)

    monkeypatch.setattr("sweep.reporting.progress.ProgressReporter.log", interrupt_at_warning)
    with use_engine(), pytest.raises(KeyboardInterrupt, match=r"\d h\. .*time_limit="):
        sweep.run("compute.device=cpu", epochs=1500, out=tmp_path)


def test_free_memory_is_read_for_the_workers_own_gpu(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text('#!/bin/sh\n[ "$3" = --id=1 ] && echo "NVIDIA L4, 2048"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert gpu.query_device() == ("NVIDIA L4", 2**31)
