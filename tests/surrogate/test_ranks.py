import numpy as np
import pytest

from surrogate.models.rank_surrogate import compute_scores


@pytest.mark.parametrize("seed", range(20))
def test_scores_keep_the_order_and_ignore_the_units(seed):
    rng = np.random.default_rng(seed)
    losses = np.exp(rng.integers(0, 6, rng.integers(2, 40)) ** 2.0)
    losses[rng.random(len(losses)) < 0.2] = rng.choice([np.nan, np.inf, -np.inf])
    found = compute_scores(losses)
    order = np.unique(np.where(np.isfinite(losses), losses, np.inf), return_inverse=True)[1]
    assert np.isfinite(found).all()
    assert (np.unique(found, return_inverse=True)[1] == order).all()
    np.testing.assert_allclose(compute_scores(1e-6 * losses - 5), found, atol=1e-6)
