"""`FoldPruner`, on scores with known effects."""

import numpy as np

from sweep.search_cv.pruner import MIN_WIN_PROBABILITY, FoldPruner


def build_pruner(references):
    pruner = FoldPruner()
    for scores in references:
        pruner.record_completion(scores)
    return pruner


def test_the_error_rate_is_bounded_at_any_noise_level():
    rng = np.random.default_rng(0)
    for noise in (1e-3, 1, 1e3):
        error_count = 0
        for _ in range(200):
            *references, scores = rng.normal(size=5) * 10 + rng.normal(size=(4, 5)) * noise
            scores += np.mean(references, axis=1).max() - scores.mean()  # ties with the best
            pruner = build_pruner(references)
            error_count += pruner.should_prune(scores[:1])
            assert pruner.should_prune(scores[:1] - 20 * noise)
        assert error_count / 200 < MIN_WIN_PROBABILITY + 0.07


def test_a_tie_is_not_pruned():
    scores = [0.1, 0.7, 0.3]
    assert not build_pruner([scores] * 3).should_prune(scores[:1])
