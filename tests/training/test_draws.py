"""The statistical properties of the hashed kernels, row orders and dropout masks."""

import numpy as np
import pytest
from scipy import stats

from tests.training.draws import draw_batches, draw_kernel, draw_mask


@pytest.mark.parametrize("rate", [0, 0.001, 0.5, 0.9, 0.999])
def test_masks_keep_the_expected_fraction_independently(rate):
    kept = np.stack([draw_mask(1, 0, rate, step, 128, 256) for step in range(16)])
    tolerance = 5 * (rate * (1 - rate) / kept.size) ** 0.5
    assert abs(kept.mean() - (1 - rate)) <= tolerance
    centred = kept - (1 - rate)
    corners = centred[:, 1:, 1:] * centred[:, :-1, 1:] * centred[:, 1:, :-1] * centred[:, :-1, :-1]
    if 0.1 < rate < 0.99:
        for products in (corners, *(centred * np.roll(centred, 1, axis) for axis in range(3))):
            assert abs(products.mean()) < 5 * products.std() / products.size**0.5


@pytest.mark.parametrize("row_count", [1, 2, 30, 128, 242, 40_000])
def test_every_epoch_holds_each_training_row_once(row_count):
    rng = np.random.default_rng(row_count)
    rows = np.sort(rng.choice(2 * row_count, row_count, replace=False))
    batch_size = int(rng.integers(row_count // 10, row_count)) + 1
    batches = draw_batches(row_count, rows, batch_size, epochs=3)
    epochs = np.concatenate(batches).reshape(3, row_count)

    assert (np.sort(epochs) == rows).all()
    assert sum(len(batch) < batch_size for batch in batches) == 3 * bool(row_count % batch_size)


@pytest.mark.parametrize("seed", range(4))
def test_row_orders_have_the_statistics_of_random_shuffles(seed):
    row_count, batch_size, epochs = 192, 16, 600
    orders = np.reshape(draw_batches(seed, np.arange(row_count), batch_size, epochs), (epochs, -1))
    batch_of_row = np.argsort(orders) // batch_size
    counts = [np.bincount(column, minlength=row_count // batch_size) for column in batch_of_row.T]
    shared = (batch_of_row[:, :, None] == batch_of_row[:, None]).sum(axis=0)
    shared = shared[np.triu_indices(row_count, 1)]
    binomial = stats.binom(epochs, (batch_size - 1) / (row_count - 1))

    assert len(np.unique(orders, axis=0)) == epochs
    assert stats.chisquare(np.ravel(counts), ddof=row_count - 1).pvalue > 1e-4
    assert shared.std() == pytest.approx(binomial.std(), rel=0.05)
    assert shared.max() < binomial.isf(1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_kernel_has_the_distribution_and_spectrum_of_glorot_uniform(seed):
    kernel, limit = draw_kernel(seed, 1, 512, 128), (6 / 640) ** 0.5
    singular_values = np.linalg.svd(kernel / (limit / 3**0.5), compute_uv=False)

    assert 0.999 * limit < np.abs(kernel).max() <= limit * (1 + 1e-6)
    assert stats.kstest(kernel.ravel(), stats.uniform(-limit, 2 * limit).cdf).pvalue > 1e-4
    # The edges of the Marchenko-Pastur law: correlated entries would exceed them.
    assert singular_values[0] == pytest.approx(512**0.5 + 128**0.5, rel=0.03)
    assert singular_values[-1] == pytest.approx(512**0.5 - 128**0.5, rel=0.06)


def test_kernels_of_other_seeds_depths_and_sizes_are_uncorrelated():
    cases = [(0, 1, 64, 64), (1, 1, 64, 64), (1 << 32, 1, 64, 64), (0, 2, 64, 64), (0, 1, 64, 65)]
    correlations = np.corrcoef([draw_kernel(*case)[:, :64].ravel() for case in cases])
    assert np.abs(correlations - np.eye(len(cases))).max() < 5 / 64
