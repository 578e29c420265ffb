"""Run directories whose scores come from a formula, so that no model is trained."""

import math
import time
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import yaml

from sweep.config.space import parse_space
from sweep.data.prepare import prepare_data
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.evaluation.assessment import Assessment
from sweep.evaluation.task import build_task
from sweep.storage import files
from sweep.storage.directory import lock_run
from sweep.storage.run import read_run

WIDTH_DROPOUT_SPACE = {
    "units": {"type": "int", "low": 8, "high": 1024, "log": True},
    "dropout": {"type": "float", "low": 0, "high": 1},
}
MIXED_SPACE = WIDTH_DROPOUT_SPACE | {
    "activation": {"type": "choice", "values": ["relu", "tanh", "gelu"]},
    "learning_rate": {"type": "float", "low": 1e-4, "high": 0.1, "log": True},
}
BOOSTERS = ["gradient_boosting_small", "gradient_boosting_large"]
TABULAR_SPACE = MIXED_SPACE | {
    "depth": {"type": "int", "low": 1, "high": 4},
    "booster": {"type": "choice", "values": BOOSTERS},
    "leaves": {"type": "choice", "values": [10, 100, 2, "auto"]},
    **{f"x{k}": {"type": "float", "low": -1, "high": 1} for k in range(3)},
}
CONDITIONAL_SPACE = {
    "kernel": {"type": "choice", "values": ["linear", "rbf", "poly"]},
    "gamma": {"type": "float", "low": 0.01, "high": 10, "log": True, "when": {"kernel": ["rbf"]}},
    "degree": {"type": "int", "low": 2, "high": 5, "when": {"kernel": ["poly"]}},
    "layers": {"type": "choice", "values": [None, [8], [8, 4]]},
}
COLUMNS = ["age", "income", "=<b>noise"]
LOSS = {"name": "loss", "mode": "min"}


def make_large_space(count):
    return MIXED_SPACE | {
        f"x{k}": {"type": "float", "low": -1, "high": 1} for k in range(count - 4)
    }


def compute_optimal_dropout(units):
    return 0.2 + 0.08 * (np.log2(units) - 3)


def simulate_trial(config, rng):
    """Too much dropout gives a plateau; too little, losses many times the best."""
    units = config.get("units", 64)
    distance = config.get("dropout", 0.5) - compute_optimal_dropout(units)
    penalty = 9 * distance**2 if distance < 0 else 0.34 * (1 - math.exp(-((distance / 0.15) ** 2)))
    loss = (0.35 + penalty + 0.1 * (config.get("activation") == "tanh")) * math.exp(
        rng.normal(0, 0.03)
    )
    return {
        "status": "ok",
        "parameters": 5 * units**2,
        "train_loss": 0.3,
        "val_loss": loss,
        "val_accuracy": 0.55 + 0.3 / (1 + math.exp(30 * (distance - 0.2))) + rng.normal(0, 0.01),
    }


def simulate_regression_trial(config, rng):
    """An RMSE above 10,000, best for the kernel that has neither gamma nor degree."""
    distance = (config["kernel"] != "linear") + abs(math.log10(config.get("gamma", 1)))
    return {
        "status": "ok",
        "parameters": 99,
        "val_loss": 11_000 + 900 * distance + rng.uniform(1, 9),
    }


@cache
def make_test_sections(task, metric="loss", rows=500):
    """The summary's sections on test rows, for a model that knows only one column."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=COLUMNS)
    signal = frame["age"] + frame["income"] ** 2
    labels = {"binary": np.where(signal > 2.2, "left", "stayed"), "regression": 1e4 * signal}
    labels["multiclass"] = np.array([*BOOSTERS, "=other"])[np.digitize(signal, [0, 1.5])]
    dataset = DatasetSettings(name="file", target="y")
    data = prepare_data(dataset, SplitSettings(), frame.assign(y=labels[task]))
    slopes = {"binary": [-1], "regression": [0.6], "multiclass": [2, 0, -2]}[task]
    threshold = 0.3 if metric == "f1" else 0.5
    sections = Assessment(build_task(data), metric, data).build_sections(
        lambda x: x[:, :1] * np.array(slopes), threshold
    )
    return sections | {
        "dataset": {"name": "table", "task": task, "classes": list(data.encoding.classes)},
        "rows": {"test": len(data.test.y)},
    }


class RunWriter:
    def __init__(self, journal, space, score):
        self.journal, self.space, self.score = journal, space, score
        self.rng, self.start_time = np.random.default_rng(0), round(time.time()) - 30

    def add_survey(self, count):
        if count:
            points = self.rng.random((count, len(self.space.axes)))
            self.add_round("survey", self.space.decode(points))

    def add_zoom_rounds(self, rounds):
        for _ in range(rounds):
            center = self.space.encode(self.get_best_configs(1))
            points = center + self.rng.normal(0, 0.07, (10, len(self.space.axes)))
            ends = self.space.decode(np.array([points.min(axis=0), points.max(axis=0)]))
            bounds = {name: [ends[0][name], ends[1][name]] for name in ends[0] if name in ends[1]}
            region = {"bounds": bounds, "centres": self.get_best_configs(1)}
            self.add_round("zoom", self.space.decode(points), region)

    def get_best_configs(self, count):
        rows = [row for row in self.journal.history.get_search_rows() if row["status"] == "ok"]
        rows.sort(key=lambda row: row.get("val_loss", 0))
        return [self.space.drop_inactive_values(row) for row in rows[:count]]

    def add_round(self, stage, configs, region=None):
        trials = self.propose_trials(stage, configs, region)
        results = [{"trial": t["number"], **self.score(t["config"], self.rng)} for t in trials]
        for result in results if stage == "final" else ():
            end = result["val_loss"]
            result["curve"] = [[e, 0.3 + 0.4 / e, end + 0.34 / e] for e in range(1, 31)]
        self.complete_trials(results)
        return results

    def propose_trials(self, stage, configs, region=None):
        history = self.journal.history
        first, round_number = history.next_trial, len(history.rounds)
        trials = [{"number": first + k, "config": c, "seed": k} for k, c in enumerate(configs)]
        self.journal.append_record(
            "proposed", round=round_number, phase=stage, stage=stage, region=region, trials=trials
        )
        return trials

    def complete_trials(self, results):
        """Record the results as one second's work of the next of two workers."""
        start, pid = divmod(len(self.journal.history.spans), 2)
        span = {"pid": pid, "start": self.start_time + start, "end": self.start_time + start + 1}
        self.journal.append_record(
            "completed", results=results, shape=None, node="", seconds=1.0, span=span
        )

    def append_log(self, trial, text):
        directory = files.make_directory(self.journal.path.parent, files.get_trial_path(trial))
        with files.open_for_append(directory / files.TRIAL_LOG) as file:
            file.write(text.encode())

    def add_reporting_trial(self, losses, status, config=None, **fields):
        """Add a function's trial that reports `losses`. With no `status`, it is still running."""
        configs = (
            [config] if config else self.space.decode(self.rng.random((1, len(self.space.axes))))
        )
        trial = self.propose_trials("survey", configs)[0]["number"]
        self.journal.append_record("started", trial=trial, time=time.time())
        for step, loss in enumerate(losses, 1):
            self.report_loss(trial, step, loss)
        if status:
            result = {"status": status, "val_loss": losses[-1], "reports": len(losses)}
            self.complete_trials([{"trial": trial, **result, **fields}])
        return trial

    def report_loss(self, trial, step, loss):
        fields = {"step": step, "elapsed_seconds": step / 10, "metrics": {"val_loss": loss}}
        self.journal.append_record("reported", trial=trial, **fields)

    def finish_run(self, directory, sections=(), ensemble=False):
        configs = self.get_best_configs(3)
        results = self.add_round("final", [config for config in configs for _ in range(2)])
        finalists = [
            {
                "config": config,
                "parameters": pair[0].get("parameters"),
                "score": float(np.mean([result["val_loss"] for result in pair])),
                "score_sd": float(np.std([result["val_loss"] for result in pair])),
                "trials": [result["trial"] for result in pair],
                "out": False,
            }
            for config, *pair in zip(configs, results[::2], results[1::2], strict=True)
        ]
        best = min(finalists, key=lambda finalist: finalist["score"])
        summary = {
            "format": 1,
            "dataset": {"name": "synthetic", "task": "binary", "target": "y", "warnings": []},
            "metric": LOSS | {"column": "val_loss"},
            "rows": {"train": 180, "validation": 60, "test": 0},
            "finalists": finalists,
            "best": best | {"val_loss": best["score"]},
            "varying": self.space.names,
            "trials": dict.fromkeys(("survey", "zoom", "final", "diverged", "failed"), 0),
            "test": {"loss": None},
            "signal": True,
            "widen": [],
            **dict.fromkeys(("smallest", "baselines", "time_limit")),
        }
        summary |= dict(sections)
        if ensemble:
            cost = {"parameters": 1234, "seconds_per_1000_rows": 0.0005}
            members = [
                item | {"trial": trial, "weight": 1 / 3, "epoch": "last"}
                for trial, item in enumerate(finalists)
            ]
            ensemble_summary = {
                "score": 0.3,
                "folds": 5,
                "parameters": 18510,
                "seconds_per_1000_rows": 0.0075,
            }
            single = cost | {"score": best["score"]}
            summary |= {
                "ensemble": ensemble_summary | {"members": members, "single": single},
                "finalists": [],
            }
        files.write_json(directory / files.SUMMARY, summary)
        self.journal.append_record("finished")


@contextmanager
def open_active_run(
    directory,
    space=WIDTH_DROPOUT_SPACE,
    score=simulate_trial,
    metric=LOSS,
    planned=100,
    task="binary",
    dataset="cleveland",
    constraints=(),
):
    """Lock the directory as an active run does, and yield a writer for its journal."""
    manifest = {
        "identity": {"metric": metric},
        "space": space,
        "task": task,
        "overrides": [f"dataset={dataset}", "search.zoom_trials=20"],
    }
    settings = {"dataset": {"name": dataset}, "space": space, "trials": planned}
    settings |= {"search": {"zoom_trials": 20}, "constraints": list(constraints)}
    with lock_run(directory, manifest, yaml.safe_dump(settings).encode()) as journal:
        journal.append_record(
            "goal", goal={"planned": planned, "constraints": constraints}, supersedes=False
        )
        yield RunWriter(journal, parse_space(space).varying, score)


def make_function_run(directory, trial_count, space=MIXED_SPACE):
    """A function's finished run: a tenth of the trials fail, half are pruned, and all have logs."""
    with open_active_run(directory, space, planned=trial_count, task="custom") as writer:
        for config in writer.space.decode(writer.rng.random((trial_count, len(space)))):
            add_function_trial(writer, config)
        writer.finish_run(directory)
    return read_run(directory)


def add_function_trial(writer, config):
    final_loss = simulate_trial(config, writer.rng)["val_loss"]
    losses = [final_loss + 1 / step for step in range(1, 28)]
    if writer.rng.random() < 0.1:
        trial = writer.add_reporting_trial(losses[:1], "failed", config, error="MemoryError")
    elif final_loss > 0.65:
        trial = writer.add_reporting_trial(losses[:3], "pruned", config)
    else:
        trial = writer.add_reporting_trial(losses, "ok", config)
    writer.append_log(trial, "".join(f"loss {loss}\n" for loss in losses))


def make_run(directory, trials, zoom_rounds=0, finish=False, ensemble=False, **options):
    """`finish` may be a dictionary of the summary's sections."""
    with open_active_run(directory, planned=trials + 10 * zoom_rounds, **options) as writer:
        writer.add_survey(trials)
        writer.add_zoom_rounds(zoom_rounds)
        if finish:
            writer.finish_run(directory, {} if finish is True else finish, ensemble)
    return read_run(directory)
