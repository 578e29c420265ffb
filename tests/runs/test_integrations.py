"""docs/integrations.md and its examples, with the real loggers and frameworks."""

import importlib
import os
import re
import signal
from pathlib import Path

import pytest
from ray import tune
from tensorboardX.proto.event_pb2 import Event

import sweep
from sweep.errors import InputError

pytestmark = pytest.mark.usefixtures("function_ray", "without_report")
ROOT = Path(__file__).parents[2]
ONE_WORKER = {"compute": {"workers": 1}, "finalists": 0, "quiet": True}


def read_scalars(directory, tag):
    """Each record has a 12-byte header that begins with its size, and a 4-byte checksum."""
    [path] = directory.glob("events.out.tfevents.*")
    data, scalars = path.read_bytes(), []
    while data:
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        scalars += [value.simple_value for value in event.summary.value if value.tag == tag]
    return scalars


@pytest.mark.filterwarnings("ignore::DeprecationWarning:mlflow")
def test_the_page_logs_a_program_to_mlflow_and_tensorboard(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # restores the variable, which MLflow sets
    import mlflow

    run = sweep.run
    monkeypatch.setattr(sweep, "run", lambda **keys: run("compute.workers=1", **keys))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/integrations.md").read_text(), re.S)
    exec("\n".join(blocks[1:]), names := {})

    assert set(names["result"].trials["status"]) == {"ok", "pruned"}
    result, client = names["logged"], mlflow.MlflowClient("sqlite:///mlflow.db")
    experiment_id = client.get_experiment_by_name("rates").experiment_id
    runs = {run.info.run_name: run for run in client.search_runs([experiment_id])}
    assert len(runs) == len(result.trials) == 8
    for row in result.trials.itertuples():
        losses = [row.rate + 1 / step for step in range(1, int(row.reports) + 1)]
        stored = runs[f"trial_{row.trial}"]
        assert (stored.info.status, float(stored.data.params["rate"])) == ("FINISHED", row.rate)
        history = sorted(
            client.get_metric_history(stored.info.run_id, "loss"), key=lambda m: m.step
        )
        assert [metric.value for metric in history] == pytest.approx(losses, abs=1e-5)
        directory = result.stored.folder / "callbacks" / str(row.trial)
        assert read_scalars(directory, "ray/tune/loss") == pytest.approx(losses, abs=1e-5)


def test_a_program_times_out_and_callbacks_are_no_part_of_the_run():
    model = {"command": ["sh", "-c", 'sleep "$0"; echo 1', "{seconds}"], "timeout": "3s"}
    settings = {"model": model, "space": {"seconds": {"values": [0, 300]}}, "out": "run"}
    entry = "{_target_: ray.tune.logger.CSVLoggerCallback, _convert_: all}"
    settings |= ONE_WORKER | {"search": "grid"}
    trials = sweep.run(f"callbacks=[{entry}]", **settings).trials.sort_values("seconds")
    assert list(trials["status"]) == ["ok", "failed"] and "timed out" in trials["error"].iloc[1]
    assert Path(f"run/callbacks/{trials['trial'].iloc[0]}/progress.csv").exists()
    assert not any(b"CSVLogger" in path.read_bytes() for path in Path("run").glob("*.*"))
    assert len(sweep.run(**settings).trials) == 2
    model["command"] += ["--other"]
    with pytest.raises(InputError, match=r"model\.command was"):
        sweep.run(**settings)


@pytest.mark.parametrize(
    ("example", "package", "override"),
    [
        ("boosting", "lightgbm", "space.rounds=30"),
        pytest.param("torch_loop", "torch", "space.epochs=3", marks=pytest.mark.slow),
    ],
)
def test_an_example_continues_a_killed_trial_on_the_same_curve(
    example, package, override, monkeypatch
):
    pytest.importorskip(package)
    monkeypatch.syspath_prepend(ROOT / "examples")
    train = importlib.import_module(example).train

    def train_with_interruption(config, trial):
        report, start_step = trial.report, trial.step

        def report_until_killed(metrics):
            report(metrics | {"start_step": start_step})
            if trial.number == 1 and trial.step == 1:
                os.kill(os.getpid(), signal.SIGKILL)

        trial.report = report_until_killed
        train(config | {"seed": 0}, trial)

    space = {"copy": {"values": [0, 1]}, "learning_rate": 0.03}
    space |= {"num_leaves": 4} if package == "lightgbm" else {"units": 32, "dropout": 0.2}
    overrides = [f"space={example}", override, "model.asha=false", "search=grid"]
    settings = {"space": space, "config_dir": ROOT / "examples/conf", **ONE_WORKER}
    curves = sweep.run(*overrides, model=train_with_interruption, **settings).curves
    assert list(curves["start_step"]) == [0, 0, 0, 0, 1, 1]
    losses = list(curves["val_loss"])
    assert losses[3:] == pytest.approx(losses[:3], rel=1e-4) and losses[2] < losses[0]


@pytest.mark.slow
def test_callbacks_see_the_built_in_networks_trials():
    class Recorder(tune.Callback):
        def on_experiment_end(self, trials, **info):
            self.rows = {(t.number, t.config["units"], t.last_result["val_loss"]) for t in trials}

    settings = {"search": "random", "trials": 6, "epochs": 2, "finalists": 1, "quiet": True}
    result = sweep.run("dataset=cleveland", callbacks=[recorder := Recorder()], **settings)
    assert recorder.rows == {(r.trial, r.units, r.val_loss) for r in result.trials.itertuples()}
