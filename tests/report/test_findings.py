import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from sweep.report.figures import build_figures
from sweep.report.page import write_report
from sweep.report.plots.canvas import MAX_POINTS, make_canvas
from sweep.report.plots.maps import plot_contour_map
from sweep.report.plots.rounds import MAX_SLIDER_STEPS
from sweep.report.plots.style import truncate_uniquely
from sweep.reporting.analysis.dropout import compute_dropout_band
from sweep.reporting.analysis.findings import analyze_run, analyze_survey, build_paper_summary
from sweep.reporting.analysis.replication import replicate_paper
from sweep.reporting.analysis.searched import collect_searched_trials
from sweep.reporting.analysis.subprocesses import run_in_subprocesses
from tests.report.synthetic import (
    CONDITIONAL_SPACE,
    MIXED_SPACE,
    WIDTH_DROPOUT_SPACE,
    compute_optimal_dropout,
    make_large_space,
    make_run,
    simulate_trial,
)

PAPER_KEYS = [
    "linear_mae_10",
    "linear_mae_25",
    "logistic_accuracy_2",
    "logistic_accuracy_3",
    "cost_mae",
    "accuracy_mae",
]
CATEGORICAL_SPACE = {name: {"type": "choice", "values": ["a", 1.5, True]} for name in ("p", "q")}
GRID_SPACE = {
    "units": {"type": "choice", "values": [8, 64, 512]},
    "dropout": {"type": "choice", "values": [0, 0.5]},
}


def make_diverging_simulator(fraction):
    def simulate_score(config, rng):
        return {"status": "diverged"} if rng.random() < fraction else simulate_trial(config, rng)

    return simulate_score


def simulate_large_loss(config, rng):
    return {"status": "ok", "val_loss": 1e5 * simulate_trial(config, rng)["val_loss"]}


def simulate_reward(config, rng):
    return {"status": "ok", "reward": -simulate_trial(config, rng)["val_loss"]}


def simulate_extreme_loss(config, rng):
    return simulate_trial(config, rng) | {"val_loss": 10.0 ** rng.choice([-30, 0, 0, 38])}


TOO_FEW_TRIALS = "It needs at least"
EDGE_CASE_RUNS = {
    "no trials": (0, {}, "No trial has a score"),
    "one trial": (1, {}, TOO_FEW_TRIALS),
    "eight trials": (8, {"finish": True}, TOO_FEW_TRIALS),
    "all diverged": (12, {"score": make_diverging_simulator(1)}, "No trial has a score"),
    "some diverged": (30, {"score": make_diverging_simulator(0.3)}, "diverged"),
    "no axes": (12, {"space": {"units": 8}}, "No hyperparameter varies"),
    "one axis": (
        12,
        {"space": {"dropout": WIDTH_DROPOUT_SPACE["dropout"]}, "zoom_rounds": 1},
        "plot-metric_profile",
    ),
    "only words": (12, {"space": CATEGORICAL_SPACE, "zoom_rounds": 1}, "plot-metric_map"),
    "a grid": (45, {"space": GRID_SPACE}, "boundary"),
    "many axes": (12, {"space": make_large_space(17), "zoom_rounds": 1}, TOO_FEW_TRIALS),
    "one score": (45, {"score": lambda *_: {"status": "ok", "val_loss": 0}}, "one cost"),
    "wild scores": (45, {"score": simulate_extreme_loss}, "1e-30"),
    "regression": (45, {"score": simulate_large_loss}, "accuracy, which this run lacks"),
    "custom": (
        12,
        {"score": simulate_reward, "task": "custom", "metric": {"name": "reward", "mode": "max"}},
        "at least 20 survey trials",
    ),
    "conditions": (3, {"space": CONDITIONAL_SPACE, "zoom_rounds": 1}, "does not apply"),
    "accuracy": (12, {"metric": {"name": "accuracy", "mode": "max"}}, "far: validation accuracy"),
}


@pytest.mark.parametrize("case", EDGE_CASE_RUNS)
def test_any_run_gets_a_report_that_says_what_is_missing(case, tmp_path):
    trials, options, expected = EDGE_CASE_RUNS[case]
    run = make_run(tmp_path, trials, **options)
    findings = analyze_run(run)
    paper = json.loads(json.dumps(build_paper_summary(findings), allow_nan=False))
    if trials < 20:
        assert [paper[key] for key in PAPER_KEYS] == [None] * 6
    page = write_report(run, findings).read_text(encoding="utf-8")
    assert expected in page[: page.index("<script")]
    assert ("finalists are retrained" in page) == ("finish" in options)
    assert ("best_so_far" in build_figures(run, findings)) == (run.trials["status"] == "ok").any()


def test_a_survey_gets_every_analysis(survey):
    run, findings = survey
    paper = build_paper_summary(findings)
    assert all(0 < paper[key] < 1 for key in [*PAPER_KEYS, "inverse_mae", "forecast_mae"])
    assert paper["surrogate_cost_mae"] < paper["cost_mae"]
    assert (findings.forecast.seen, len(findings.forecast.actual)) == (300, 30)
    figures = build_figures(run, findings)
    assert set(figures) >= {
        *("metric_3d", "metric_map", "accuracy_3d", "accuracy_map", "best_so_far", "front"),
        *("finalists", "best_dropout", "importance", "parallel", "error_curve", "forecast"),
        *("linear", "logistic", "inverse", "paper_cost_3d", "paper_accuracy_3d"),
    }
    floor = figures["best_dropout"].data[-1]
    assert np.abs(floor.y - compute_optimal_dropout(floor.x)).mean() < 0.04


def make_own_network_run(directory, trials, **axes):
    """A function that maximizes `reward`, over its own names and a learning rate."""

    def simulate_score(config, rng):
        distance = config.get("p", 0) - compute_optimal_dropout(config["hidden"])
        penalty = 1.5 * distance**2 + 0.1 * (np.log10(config["rate"]) + 2.3) ** 2
        return {"status": "ok", "reward": 5 - penalty + rng.normal(0, 0.01)}

    space = {
        "rate": MIXED_SPACE["learning_rate"],
        "p": WIDTH_DROPOUT_SPACE["dropout"],
        "hidden": WIDTH_DROPOUT_SPACE["units"],
    }
    options = {"task": "custom", "metric": {"name": "reward", "mode": "max"}}
    run = make_run(directory, trials, space=space | axes, score=simulate_score, **options)
    return replace(run, settings=run.settings | {"analysis": {"width": "hidden", "dropout": "p"}})


def test_the_papers_analyses_find_the_trough_of_a_function_with_other_hyperparameters(tmp_path):
    run = make_own_network_run(tmp_path, 120)
    findings = analyze_run(run)
    figures = build_figures(run, findings)
    for key in ("best_dropout", "linear"):
        layout, line = figures[key].layout, figures[key].data[-1]
        assert (layout.xaxis.title.text, layout.yaxis.title.text) == ("hidden", "p")
        assert np.abs(line.y - compute_optimal_dropout(line.x)).mean() < 0.06
    assert 4.5 < np.max(figures["paper_cost_3d"].data[1].z) <= run.trials["reward"].max()
    paper = build_paper_summary(findings)
    assert 0 < paper["surrogate_cost_mae"] < paper["cost_mae"]


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        ({"p": 0.5}, "It needs hidden and p to be numbers that vary."),
        (
            {
                "kind": {"type": "choice", "values": ["plain", "dropped"]},
                "p": WIDTH_DROPOUT_SPACE["dropout"] | {"when": {"kind": ["dropped"]}},
            },
            "It needs at least 20 survey trials",
        ),
    ],
)
def test_an_analysis_setting_that_cannot_be_used_gets_a_reason(tmp_path, axes, expected):
    run = make_own_network_run(tmp_path, 20, **axes)
    assert expected in write_report(run, analyze_run(run)).read_text(encoding="utf-8")


def test_the_papers_analyses_see_only_the_survey(survey):
    run, findings = survey
    is_zoom_trial = run.trials["stage"] != "survey"
    changed = replace(
        run, trials=run.trials.assign(val_loss=run.trials["val_loss"] - is_zoom_trial)
    )
    assert (
        replicate_paper(collect_searched_trials(changed)).build_summary()
        == findings.survey.replication.build_summary()
    )


def test_the_map_has_a_log_width_and_resolves_colors_near_the_optimum(survey):
    run, findings = survey
    figure = build_figures(run, findings)["metric_map"]
    color_values, loss = figure.data[0].z, figure.data[0].customdata
    assert figure.layout.xaxis.type == "log"
    assert loss.max() > 8 * loss.min()
    assert color_values[loss < 2 * loss.min()].max() > 0.35  # a linear scale would give it 0.14


def test_each_step_of_the_slider_holds_its_rounds_region_and_trials(survey):
    run, findings = survey
    steps = build_figures(run, findings)["metric_map"].layout.sliders[0].steps
    for step, region in zip(steps[1:], run.regions, strict=True):
        box, trials, centers = step.args[0]["x"]
        assert list(centers) == [center["units"] for center in region["centres"]]
        assert list(box[:2]) == region["bounds"]["units"]
        assert list(trials) == list(run.trials.loc[run.trials["round"] == region["round"], "units"])


def test_a_warm_start_adds_only_the_trials_inside_the_space(tmp_path):
    earlier = make_run(tmp_path / "earlier", 50).trials
    narrow = WIDTH_DROPOUT_SPACE | {"dropout": {"type": "float", "low": 0.2, "high": 0.6}}
    run = replace(make_run(tmp_path / "run", 5, space=narrow), earlier=earlier)
    searched = collect_searched_trials(run)
    assert (~searched.is_from_this_run).sum() == earlier["dropout"].between(0.2, 0.6).sum() > 0
    assert searched.survey.sum() == 5
    assert build_figures(run, analyze_run(run))["best_so_far"].data[0].name == "Warm start"
    other = replace(make_run(tmp_path / "other", 5, space=MIXED_SPACE), earlier=earlier)
    assert collect_searched_trials(other).is_from_this_run.all()


def test_very_many_trials_are_sampled_but_keep_the_best(survey):
    run, _ = survey
    trials = pd.concat([run.trials] * 60, ignore_index=True)
    trials.loc[12_345, ["val_loss", "stage"]] = 0.01, "survey"
    searched = collect_searched_trials(replace(run, trials=trials.assign(trial=trials.index)))
    rows = make_canvas(searched, {}).rows
    assert len(rows) == MAX_POINTS
    assert searched.best in rows


def test_the_findings_are_the_same_before_the_run_ends_and_reuse_its_survey(survey):
    run, findings = survey
    searching = replace(run, trials=run.trials[run.trials["stage"] != "final"], summary=None)
    early = analyze_run(searching, findings.survey)
    assert early.survey is findings.survey
    assert build_paper_summary(early) == build_paper_summary(findings)
    assert build_paper_summary(None) == dict.fromkeys(build_paper_summary(findings))
    shorter = replace(run, trials=run.trials[:12], summary=None)
    assert build_paper_summary(analyze_run(shorter, findings.survey))["trials"] == 12


@pytest.mark.parametrize("seed", range(3))
def test_the_dropout_band_is_no_narrower_than_the_noise_and_holds_the_winner(seed, tmp_path):
    noise = np.random.default_rng(seed)

    def simulate_flat_loss(config, _):
        loss = 0.5 + 0.002 * config["dropout"] + noise.normal(0, 0.001)
        return {"status": "ok", "parameters": 1, "val_loss": loss}

    findings = analyze_run(
        make_run(tmp_path, 15, zoom_rounds=3, finish=True, score=simulate_flat_loss)
    )
    searched = findings.searched
    band = compute_dropout_band(searched, findings.surfaces["val_loss"], findings.forecast).trough
    assert band.tolerance > 0.0007
    units, dropout = searched.anchor_point
    [at] = np.flatnonzero(band.along == units)
    assert band.low[at] <= dropout <= band.high[at]


def test_no_round_is_left_off_the_slider(tmp_path):
    run = make_run(tmp_path, 5, zoom_rounds=70)
    canvas = make_canvas(collect_searched_trials(run), {})
    whole, *steps = plot_contour_map(canvas, canvas.searched.metric, 0, 1)["layout"]["sliders"][0][
        "steps"
    ]
    assert len(steps) == MAX_SLIDER_STEPS and steps[0]["label"] == "1 to 2"
    shown = np.concatenate([step["args"][0]["y"][1] for step in steps])
    assert list(shown) == list(whole["args"][0]["y"][1]) == list(run.trials["dropout"][5:])


def test_names_that_differ_still_differ_when_truncated():
    rng = np.random.default_rng(0)
    for _ in range(200):
        names = list({"".join(rng.choice(["a", "b" * 9], rng.integers(1, 6))) for _ in range(6)})
        assert len(set(truncate_uniquely(names, rng.integers(4, 15)))) == len(names)


def test_analyses_in_other_processes_equal_those_made_here(tmp_path):
    run = make_run(tmp_path, 60)
    early, late = analyze_survey(run), analyze_run(run)
    assert build_paper_summary(replace(late, survey=early)) == build_paper_summary(late)
    assert early.replication.build_summary()["cost_mae"] > 0
    with pytest.raises(ChildProcessError):
        run_in_subprocesses(int, partial(int, "x"))


def test_a_round_without_a_finished_trial_is_not_on_the_slider(survey):
    run, findings = survey
    run = replace(run, regions=[*run.regions, run.regions[-1] | {"round": 9}])
    steps = build_figures(run, findings)["metric_map"].layout.sliders[0].steps
    assert [step.label for step in steps] == ["all", "1", "2", "3"]


def test_the_threshold_point_lies_on_the_precision_recall_curve(churn):
    curve, _, point = build_figures(*churn)["precision_recall"].data
    distances = np.hypot(np.array(curve.x) - point.x[0], np.array(curve.y) - point.y[0])
    assert distances.min() < 1e-4


def test_the_surface_opens_on_the_two_most_important_hyperparameters(tmp_path):
    def simulate_score(config, rng):
        return {"status": "ok", "val_loss": 3 + config["x0"] + config["x1"]}

    run = make_run(tmp_path, 60, finish=True, space=make_large_space(6), score=simulate_score)
    layout = build_figures(run, analyze_run(run))["metric_map"].layout
    assert (layout.xaxis.title.text, layout.yaxis.title.text) == ("x0", "x1")


def test_best_so_far_shows_a_survey_that_is_worse_than_every_zoom_trial(tmp_path):
    losses = iter([*np.linspace(10, 20, 12), *np.linspace(1, 2, 50)])
    run = make_run(tmp_path, 12, 5, score=lambda *_: {"status": "ok", "val_loss": next(losses)})
    low, high = build_figures(run, analyze_run(run))["best_so_far"].layout.yaxis.range
    assert low < 1 and 12 < high < 20
