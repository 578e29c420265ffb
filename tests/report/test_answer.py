"""The closing lines."""

import copy
import json
from pathlib import Path

import pandas as pd
import pytest

from sweep.reporting.answer import build_closing_lines
from sweep.reporting.formatting import format_config
from sweep.reporting.progress import describe_hardware
from tests.report import synthetic

FORMAT_1 = Path(__file__).parents[1] / "storage" / "released" / "format_1" / "summary.json"
NO_TRIALS = pd.DataFrame(columns=["trial", "status", "val_loss"])


def get_closing_text(summary, **changes):
    """Return the closing lines, joined. `test__caveat="x"` sets summary["test"]["caveat"]."""
    summary = copy.deepcopy(summary)
    for path, value in changes.items():
        *parents, key = path.split("__")
        section = summary
        for parent in parents:
            section = section[parent]
        section[key] = value
    return "\n".join(build_closing_lines(summary, NO_TRIALS))


def test_a_summary_of_format_1_is_described_in_full_with_every_score_a_fraction():
    text = get_closing_text(json.loads(FORMAT_1.read_text()))
    for expected in (
        "Winner: units=8, dropout=0.097 (193 parameters).",
        "loss 0.425 (95% interval 0.313 to 0.548), accuracy 0.820 (95% interval 0.705 to 0.896)",
        "Against a linear model (loss 0.348), the winner is worse: the difference is 0.0771",
        "A linear model wins on this table.",
        "do not show the hyperparameters to matter",
    ):
        assert expected in text


def test_an_ensemble_leads_and_the_single_network_follows_with_the_cost_of_each(churn):
    lines = build_closing_lines(churn[0].summary, churn[0].trials)
    assert lines[0] == (
        "Winner: an ensemble of 3 configurations, each trained on 5 folds "
        "(18,510 parameters; predicts 1,000 rows in 7.5 ms)."
    )
    [single] = (line for line in lines if line.startswith("Best single network: units="))
    assert single.endswith("1,234 parameters; predicts 1,000 rows in 0.5 ms).")


def test_rare_positives_the_threshold_and_the_compared_metric_are_named(churn):
    summary = churn[0].summary
    text, test = get_closing_text(summary), summary["test"]
    assert f"precision {test['precision']:.3f} and recall {test['recall']:.3f}" in text
    assert f"has accuracy {test['majority_accuracy']:.3f}" in text
    assert "'stayed' when that class's probability is at least 0.300" in text
    assert f"gradient boosting (F1 {summary['baselines']['boosting']['f1']:.3f})" in text


def test_boosting_is_reported_to_win_only_when_it_does(prices):
    summary = prices[0].summary
    assert "A constant, a linear model and gradient boosting win on" in get_closing_text(summary)
    others = {f"baselines__{kind}__verdict": "better" for kind in ("constant", "linear")}
    assert "Gradient boosting wins on this table." in get_closing_text(summary, **others)
    for verdict in ("better", "no difference", None):
        assert "wins" not in get_closing_text(
            summary, baselines__boosting__verdict=verdict, **others
        )


def test_few_test_rows_and_few_trials_give_no_verdict(survey):
    sections = synthetic.make_test_sections("regression", rows=24)
    text = get_closing_text(survey[0].summary | sections, signal=None)
    assert text.count("the test rows are too few to tell") == 3
    assert "too few trials to tell" in text and "interval 0" not in text and "wins" not in text
    one_class = {"test__caveat": "one class", "test__auc": None, "test__recall": None}
    assert "all of one class" in get_closing_text(
        survey[0].summary | synthetic.make_test_sections("binary"), **one_class
    )


def test_a_long_front_is_listed_from_end_to_end(survey):
    summary = survey[0].summary
    scores = [{"loss": 0.3 + k / 100, "parameters": 2000.0 - k} for k in range(20)]
    front = [summary["best"] | {"trials": [k], "scores": item} for k, item in enumerate(scores)]
    text = get_closing_text(summary, front=front)
    assert "has 20 configurations; here are 6" in text and "export=TRIAL" in text
    assert "Trial 0: loss 0.300, parameters 2,000, with units=" in text and "Trial 19: " in text


def test_a_run_in_which_nothing_varies_claims_no_search(survey):
    text = get_closing_text(survey[0].summary, varying=[], signal=None)
    assert "nothing was searched" in text and "optimistic" not in text and "too few" not in text


def test_the_hardware_is_counted_in_cores_or_in_gpus():
    cpu = {"backend": "jax", "device": "cpu", "hardware": "x86_64 CPU", "workers": 1, "lanes": 8}
    assert describe_hardware(cpu) == "Training with jax on 8 CPU cores (x86_64)."
    gpu = cpu | {"device": "gpu", "hardware": "NVIDIA L4", "workers": 2}
    assert describe_hardware(gpu) == "Training with jax on 2 GPUs (NVIDIA L4)."


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"stop_reason": "time_limit"}, "reached time_limit=1m: 30 of 50 trials fitted"),
        ({}, "reached time_limit=1m: 30 of 50 trials fitted"),
        ({"stop_reason": "time_limit", "trials__planned": 30}, "time_limit=1m: 30 trials fitted"),
        ({"stop_reason": "exhausted"}, "no more configurations"),
        ({"stop_reason": "trials", "trials__pruned": 12}, "12 of 30 trials were pruned"),
    ],
)
def test_the_stop_reason_and_the_pruned_count_are_stated(survey, changes, expected):
    counts = {"time_limit": "1m", "trials__survey": 30, "trials__planned": 50}
    text = get_closing_text(survey[0].summary, **counts | changes)
    assert expected in text
    assert ("time_limit" in text) == ("time_limit" in expected)


@pytest.mark.parametrize("fixture_name", ["survey", "churn"])
def test_a_better_scoring_trial_is_explained_unless_it_is_pruned_or_the_winners(
    request, fixture_name
):
    run, _ = request.getfixturevalue(fixture_name)

    def find_explanations(trial, status):
        trials = run.trials.assign(val_loss=9.0)
        trials.loc[trials["trial"] == trial, ["val_loss", "status"]] = 0.01, status
        return [
            line for line in build_closing_lines(run.summary, trials) if "scored better" in line
        ]

    [line] = find_explanations(0, "ok")
    assert line.startswith("Trial 0 scored better (0.01)") and "surrogate" in line
    assert (
        find_explanations(0, "pruned")
        == find_explanations(run.summary["best"]["trials"][0], "ok")
        == []
    )


def test_values_that_differ_only_in_type_are_formatted_differently(survey):
    config = {"a": 1, "b": 1.0, "c": True, "d": "1", "e": [0.0, 0]}
    assert format_config(config) == 'a=1, b=1.0, c=True, d="1", e=[0.0, 0]'
    text = get_closing_text(survey[0].summary, best__config=config, varying=list(config))
    assert 'a=1, b=1.000, c=True, d="1", e=[0.0, 0]' in text


def make_constrained_trials(summary, feasible):
    losses = [0.1, 0.2][: len(feasible)]
    columns = {"status": "ok", "val_loss": losses, "feasible": feasible}
    return pd.DataFrame(columns | summary["best"]["config"]).reset_index(names="trial")


@pytest.mark.parametrize(
    ("feasible", "expected"),
    [
        ([False, False], "No trial meets the constraints (size <= 1), so there is no winner."),
        ([False, True], "No configuration meets the constraints (size <= 1) on every seed, so"),
    ],
)
def test_without_a_feasible_configuration_nothing_is_called_best(feasible, expected):
    summary = json.loads(FORMAT_1.read_text())
    trials = make_constrained_trials(summary, feasible)
    summary |= {"nearest": summary["best"] | {"trials": [1]}, "constraints": ["size <= 1"]}
    headline, *details = build_closing_lines(summary | {"best": None}, trials)
    assert headline.startswith(expected)
    assert details == ["The smallest violation is that of trial 1: units=8, dropout=0.097."]


def test_only_a_feasible_trial_is_reported_as_scoring_better():
    summary = json.loads(FORMAT_1.read_text()) | {"constraints": ["size <= 1"]}
    trials = make_constrained_trials(summary, [False, True]).assign(units=9)
    text = "\n".join(build_closing_lines(summary, trials))
    assert "Trial 1 scored better" in text
    assert "1 of 2 completed trials meets the constraints (size <= 1)." in text


@pytest.mark.parametrize(
    ("reason", "expected"), [("target", "stop.target=0.5"), ("no_improvement", "7 trials without")]
)
def test_a_stopping_rule_is_named_and_is_not_a_time_limit(reason, expected):
    changes = {"stop": {"target": 0.5, "no_improvement": 7}, "trials__planned": 999}
    summary = json.loads(FORMAT_1.read_text())
    text = get_closing_text(summary, stop_reason=reason, time_limit="1m", **changes)
    assert expected in text and "time limit" not in text
