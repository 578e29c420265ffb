import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from sweep.metrics.registry import METRICS
from sweep.metrics.scores import Task

TASKS = [Task("binary"), Task("binary", positive=0), Task("multiclass", 4)]
CASES = [
    (task, name)
    for task in [*TASKS, Task("regression", scale=3)]
    for name, metric in METRICS.items()
    if task.kind in metric.tasks
]


def make_predictions(task, seed, count=80):
    """Logits with ties and some skill, targets, and weights with zeros."""
    rng = np.random.default_rng(seed)
    y = rng.integers(task.classes or 9, size=count).astype(np.float32)
    truth = np.eye(4)[y.astype(int)] if task.kind == "multiclass" else y[:, None]
    z = (truth + rng.normal(size=truth.shape)).round(1 if task.outputs == 1 else 5)
    return z.astype(np.float32), y, rng.integers(4, size=count).astype(np.float32)


def compute_reference_metric(task, name, z, y, weight, threshold):
    z, weighted = z.astype(float), {"sample_weight": weight}
    if task.kind == "regression":
        error = metrics.mean_absolute_error if name == "mae" else metrics.root_mean_squared_error
        return task.scale * error(y, z[:, 0], **weighted)
    binary = task.kind == "binary"
    p = expit(z * [-1, 1]) if binary else softmax(z, axis=1)
    predicted = (p[:, 1] >= threshold).astype(int) if binary else p.argmax(axis=1)
    labels = [task.positive] if binary else range(task.outputs)
    if name in ("auc", "average_precision"):
        area = metrics.roc_auc_score if name == "auc" else metrics.average_precision_score
        return np.mean([area(y == k, p[:, k], **weighted) for k in labels])
    if name == "f1":
        return metrics.f1_score(y, predicted, labels=list(labels), average="macro", **weighted)
    if name == "loss":
        return metrics.log_loss(y, p, **weighted)
    return getattr(metrics, f"{name}_score")(y, predicted, **weighted)


@pytest.mark.parametrize(("task", "name"), CASES)
def test_every_metric_matches_scikit_learn(task, name):
    for seed, threshold in enumerate([0.5, 0.3, 0.8]):
        z, y, weight = make_predictions(task, seed)
        for w in (None, weight / 1.5):
            expected = compute_reference_metric(task, name, z, y, w, threshold)
            assert task.compute_metric(name, z, y, w, threshold) == pytest.approx(expected)


@pytest.mark.parametrize(("task", "name"), CASES)
def test_a_weight_counts_as_copies_of_its_row(task, name):
    z, y, weight = make_predictions(task, 0)
    copies = np.arange(len(y)).repeat(weight.astype(int))
    assert task.compute_metric(name, z, y, weight) == pytest.approx(
        task.compute_metric(name, z[copies], y[copies])
    )


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize("name", ["f1", "balanced_accuracy"])
@pytest.mark.parametrize("scale", [0, 1, -1, 1000])
def test_the_chosen_threshold_is_the_best_there_is(task, name, scale):
    for seed in range(4):
        z, y, weight = make_predictions(task, seed, count=30)
        z *= scale
        tried = [0, 1, *np.clip(expit(z[:, 0].astype(float)) * (1 + 1e-9), 0, 1)]
        best = max(task.compute_metric(name, z, y, weight, threshold) for threshold in tried)
        chosen = task.find_best_threshold(name, z, y, weight)
        assert 0 <= chosen <= 1
        assert task.compute_metric(name, z, y, weight, chosen) == pytest.approx(
            task.compute_metric(name, z, y, weight)
        )
        assert task.compute_metric(name, z, y, weight) >= best - 1e-12


@pytest.mark.parametrize(("task", "name"), CASES)
def test_only_a_metric_with_a_threshold_moves_it(task, name):
    moves = task.kind == "binary" and name in ("f1", "balanced_accuracy")
    assert (task.find_best_threshold(name, *make_predictions(task, 0)) != 0.5) == moves


@pytest.mark.parametrize(("task", "name"), CASES)
def test_what_the_rows_leave_undefined_is_nan(task, name):
    z, y, weight = make_predictions(task, 0)
    assert np.isnan(task.compute_metric(name, z, y, y == 1)) == METRICS[name].needs_two_classes
    assert task.find_best_threshold(name, z, y, y == 1) == 0.5
    assert np.isnan(task.compute_metric(name, z, y, 0 * weight))
    z[3] = np.inf
    assert np.isnan(task.compute_metric(name, z, y))


def test_scores_add_what_is_asked_for_and_applies():
    z, y, _ = make_predictions(TASKS[0], 0)
    assert list(TASKS[0].compute_scores(z, y, also=["mae", "f1"])) == [
        "loss",
        "accuracy",
        "auc",
        "f1",
    ]
    with pytest.raises(ValueError, match="mae does not apply"):
        TASKS[0].compute_metric("mae", z, y)


@pytest.mark.parametrize("seed", range(4))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    z, y = rng.normal(size=(80, 1)).round(1), rng.integers(0, 2, 80)  # rounding makes ties
    p = expit(z[:, 0])
    expected = (metrics.log_loss(y, p), np.mean((p > 0.5) == y), metrics.roc_auc_score(y, p))
    assert tuple(Task("binary").compute_scores(z, y).values()) == pytest.approx(expected)

    z, y = rng.normal(size=(80, 4)), rng.integers(0, 4, 80)
    p = softmax(z, axis=1)
    auc = metrics.roc_auc_score(y, p, multi_class="ovr")
    expected = (metrics.log_loss(y, p), np.mean(p.argmax(axis=1) == y), auc)
    assert tuple(Task("multiclass", 4).compute_scores(z, y).values()) == pytest.approx(expected)


def test_rmse_is_in_the_targets_units():
    assert Task("regression", scale=10).compute_scores(np.zeros((2, 1)), np.array([1, -1])) == {
        "loss": 10
    }


def test_a_confident_error_is_not_clipped():
    assert Task("binary").compute_loss(np.array([[-500.0]]), np.array([1.0])) == 500


@pytest.mark.parametrize("task", [Task("binary"), Task("multiclass", 3)])
def test_the_overconfidence_penalty_bounds_the_best_scale_on_separable_rows(task):
    rng = np.random.default_rng(0)
    y, margin = rng.integers(0, 2, 70), rng.uniform(0.5, 3, (70, 1))
    z = margin * (2 * y[:, None] - 1 if task.kind == "binary" else np.eye(3)[y])
    scales = [1, 4, 16, 1000]
    losses = [task.compute_loss(z * scale, y) for scale in scales]
    penalized = [
        task.compute_loss(z * scale, y) + task.compute_overconfidence(z * scale) for scale in scales
    ]
    assert (np.argmin(losses), np.argmin(penalized)) == (3, 1)
    assert task.compute_overconfidence(rng.normal(0, 1.5, z.shape)) == 0


@pytest.mark.parametrize("task", TASKS[::2])
@pytest.mark.parametrize("scale", [0, 0.1, 1, 3, 10, 1e4, -1])
def test_the_calibration_factor_minimizes_the_loss_within_its_bounds(task, scale):
    for seed in range(4):
        z, y, weight = make_predictions(task, seed)
        z *= scale
        factor = task.fit_calibration_factor(z, y, weight, (0.1, 1.5))
        best = min(task.compute_loss(f * z, y, weight) for f in np.linspace(0.1, 1.5, 71))
        assert 0.1 <= factor <= 1.5
        assert task.compute_loss(factor * z, y, weight) <= best * 1.002
