import numpy as np
import pytest

from sweep.training import costs
from sweep.training.folds import Columns
from sweep.training.selection import fit_ensemble_factor, select_ensemble
from sweep.training.sizing import choose_sizes
from tests.training.tables import TASKS


def make_candidates(kind, rng, count=40, rows=400):
    """Noisy copies of the true logits; the later, the noisier."""
    task = TASKS[kind]
    truth = 2 * rng.normal(size=(rows, task.outputs))
    if kind == "regression":
        y = truth[:, 0] + 0.1 * rng.normal(size=rows)
    else:
        y = (task.compute_probabilities(truth).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    noise = rng.normal(size=(count, *truth.shape)) * np.linspace(1, 4, count)[:, None, None]
    return task, (truth + noise).astype(np.float32), y.astype(np.float32)


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("max_members", [1, 3, 16])
def test_the_ensemble_keeps_its_size_and_beats_its_best_member(kind, max_members):
    task, logits, y = make_candidates(kind, np.random.default_rng(max_members))
    weights = select_ensemble(task, logits, y, None, metric="loss", max_members=max_members)
    mixed = task.compute_loss(sum(weight * logits[i] for i, weight in weights.items()), y)
    best = min(task.compute_loss(one, y) for one in logits)

    assert min(max_members, 3) <= len(weights) <= max_members
    assert sum(weights.values()) == pytest.approx(1)
    assert mixed < 0.95 * best if max_members > 1 else mixed == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize(("shrunk", "expected"), [(1.3, 1.14), (1.0, 1.0), (0.5, 1.0)])
def test_an_underconfident_ensemble_gets_half_of_the_optimal_correction(kind, shrunk, expected):
    task, logits, y = make_candidates(kind, np.random.default_rng(0), count=400, rows=5000)
    underconfident = logits.mean(axis=0) / shrunk
    assert fit_ensemble_factor(task, underconfident, y, None, metric="loss") == pytest.approx(
        expected, abs=0.03
    )


def test_rows_of_zero_weight_do_not_affect_selection():
    task, logits, y = make_candidates("regression", np.random.default_rng(0))
    logits[-1, :200, 0] = y[:200]
    first_half = np.arange(400) < 200
    assert select_ensemble(task, logits, y, first_half, metric="mae", max_members=8) == {39: 1.0}
    assert 39 not in select_ensemble(task, logits, y, ~first_half, metric="mae", max_members=2)


@pytest.mark.parametrize("seed", range(20))
def test_sizes_are_valid_and_never_decrease_with_more_time(seed):
    rng = np.random.default_rng(seed)
    rows, features = (int(10 ** rng.uniform(*ends)) for ends in ((1, 7), (0, 3)))
    problem = costs.Problem(Columns(features, 1, tuple(range(features))), (rows,) * 5)
    device, work = costs.build_gpu_model(1e10) if seed % 2 else costs.build_cpu_model(), []
    for seconds in (20, 180, 3600):
        sizes = choose_sizes(problem, device, 2, seconds)
        assert all(1 <= sizes[k]["low"] <= sizes[k]["high"] <= 100_000 for k in ("units", "epochs"))
        work.append(sizes["epochs"]["high"] * sizes["units"]["high"] ** 2)
    assert work == sorted(work)
