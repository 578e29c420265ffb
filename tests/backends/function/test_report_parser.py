import json
import random
from pathlib import Path

import numpy as np
import pytest

from sweep.backends.function.report_parser import InvalidReportError, ReportParser
from sweep.config.objectives import parse_objectives
from sweep.metrics.metric import RESERVED_COLUMNS

KERAS_LOGS = {"accuracy": 1.0, "loss": 2.0, "val_accuracy": 3.0, "val_loss": 4.0}


def parse_report(report, metric, mode=None):
    objectives = parse_objectives(metric, mode, ("x",), is_built_in=False)
    metrics = ReportParser(objectives, ("x",)).parse(report, Path("/scratch/3"), "trials/3")
    return metrics, [metrics.get(objective.column) for objective in objectives]


@pytest.mark.parametrize("metric", KERAS_LOGS)
def test_named_metric_is_optimized_in_any_key_order(metric):
    for logs in (KERAS_LOGS, dict(reversed(KERAS_LOGS.items()))):
        assert parse_report(logs, metric)[1] == [KERAS_LOGS[metric]]
    assert parse_report(KERAS_LOGS, "val_loss")[0] == KERAS_LOGS


def test_default_metric_prefers_val_loss(start_worker):
    def train(config):
        return config["x"]

    reports = (KERAS_LOGS, {"loss": 2}, {"val_loss": 4}, np.float32(0.5))
    assert start_worker(train).compute_losses(*reports) == [4, 2, 4, 0.5]
    assert start_worker(train, "metric=loss").compute_losses(*reports) == [2, 2, 4, 0.5]


def test_training_loss_never_stands_in_for_val_loss():
    for report in ({"loss": 1}, {"loss": 1, "val_loss": None}):
        with pytest.raises(InvalidReportError, match="a number for 'val_loss'"):
            parse_report(report, "val_loss")
    assert parse_report({"loss": 1, "val_loss": np.nan}, "val_loss") == ({"loss": 1}, [None])


def test_every_value_gets_a_separate_column():
    generator = random.Random(0)
    names = [*sorted(RESERVED_COLUMNS), *KERAS_LOGS, "reported_error", "reported_val_loss", "auc"]
    for _ in range(500):
        metric, *keys = generator.sample(names, 12)
        keys += ["x", "parameters", 1, "1", "\udce9", "\\udce9"]
        generator.shuffle(keys)
        report = {
            key: generator.choice([index, f"\udce9{index}"]) for index, key in enumerate(keys)
        }
        mode = "max" if metric.endswith(("accuracy", "auc")) else "min"
        metrics, objective_values = parse_report(report | {metric: -1}, metric, mode)
        assert objective_values == [-1]
        assert len(set(metrics.values())) == len(report) + 1
        assert not metrics.keys() & {*RESERVED_COLUMNS, "x"}
        assert json.loads(json.dumps(metrics, ensure_ascii=False).encode()) == metrics


def test_tuples_paths_and_other_values():
    assert parse_report((1, 2), ["loss", "error"], ["min", "max"])[0] == {
        "val_loss": 1,
        "reported_error": 2,
    }
    report = {"loss": 1, "model": Path("/scratch/3/a.keras"), "array": np.ones(2), "none": None}
    assert parse_report(report, "loss")[0] == {"val_loss": 1, "model": "trials/3/a.keras"}
