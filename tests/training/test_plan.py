import numpy as np
import pytest

from sweep.training import costs
from sweep.training.folds import Columns
from sweep.training.network import Extras, Network
from sweep.training.plan import MAX_PACK_SECONDS, plan_packs

CLEVELAND = costs.Problem(Columns(13, 1), (242,), 61)


def make_paper_trials(count, seed=0):
    rng = np.random.default_rng(seed)
    return {i: Network((int(2 ** rng.uniform(3, 10)),) * 6, (0.5,) * 6) for i in range(count)}


def count_weights(widths):
    return CLEVELAND.compute_cost(np.array(widths), Extras()).weights


def make_per_layer_trials(count):
    widths = (2 ** np.random.default_rng(0).uniform(3, 8, (count, 6))).astype(int).tolist()
    return {i: Network(tuple(one), (0.5,) * 6) for i, one in enumerate(widths)}


@pytest.mark.parametrize("seed", range(12))
def test_every_trial_is_in_one_pack_that_can_hold_it(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([50, 300, 50_000]))
    problem = costs.Problem(
        Columns(20, 3, (0, 4, 5)), (rows, rows + 1, rows)[: 1 + seed % 3], rows // 4
    )
    device = (
        costs.build_gpu_model(float(rng.choice([1e7, 1e10])))
        if seed % 2
        else costs.build_cpu_model()
    )
    networks, is_choice = {}, seed % 4 < 2
    for trial in range(int(rng.integers(1, 300))):
        widths = tuple(int(2 ** rng.uniform(0, 10)) for _ in range(rng.integers(1, 4)))
        networks[trial] = Network(
            widths,
            (0.0,) * len(widths),
            activation=str(rng.choice(["relu", "tanh"])),
            batch_size=int(rng.choice([32, 128]) if is_choice else rng.integers(1, 600)),
            epochs=int(rng.integers(1, 200)),
            frequencies=int(rng.choice([0, 8])),
        )
    known = {pack.shape for pack in plan_packs(dict(list(networks.items())[:10]), problem, device)}
    packs = plan_packs(networks, problem, device, known)

    assert sorted(trial for pack in packs for trial in pack.trials) == sorted(networks)
    for pack in packs:
        shape, folds = pack.shape, len(problem.train_rows)
        assert len(pack.trials) * folds <= shape.size
        if shape.tail:
            assert shape.full * shape.batch + shape.tail == max(problem.train_rows)
        if shape.size > folds:
            cost = problem.compute_cost(np.array(shape.widths), shape.extras)
            needed = shape.size / folds * problem.estimate_trial_bytes(cost, shape.batch)
            assert needed <= device.max_pack_bytes
        for trial, network in zip(pack.trials, pack.networks, strict=True):
            assert network == networks[trial]
            assert all(a <= b for a, b in zip(network.widths, shape.widths, strict=True))
            assert (network.activation, network.extras) == (shape.activation, shape.extras)
            batch = min(network.batch_size, max(problem.train_rows))
            assert batch <= shape.batch < 1.5 * batch + 1
            if shape.tail or is_choice:
                assert batch == shape.batch


def test_the_papers_survey_is_padded_little_and_compiled_seldom():
    networks = make_paper_trials(2000)
    packs = plan_packs(networks, CLEVELAND, costs.build_cpu_model())
    padded = sum(pack.shape.size * pack.shape.widths[0] ** 2 for pack in packs)
    assert padded < 1.06 * sum(network.widths[0] ** 2 for network in networks.values())
    assert len({pack.shape for pack in packs}) < 70


def test_widths_that_differ_by_layer_share_shapes_that_fit_them():
    networks = make_per_layer_trials(2000)
    packs = plan_packs(networks, CLEVELAND, costs.build_cpu_model())
    padded = sum(pack.shape.size * count_weights(pack.shape.widths) for pack in packs)
    needed = count_weights([n.widths for n in networks.values()]).sum()
    assert padded < 3 * needed
    assert len({pack.shape for pack in packs}) < 150


@pytest.mark.parametrize(
    "device", [costs.build_cpu_model(), costs.build_gpu_model(1e10)], ids=["cpu", "gpu"]
)
def test_padding_is_small_and_idempotent(device):
    for width in range(1, 4100):
        padded = device.pad_width(width)
        assert width <= padded < width + 32
        assert device.pad_width(padded) == padded


def test_a_range_of_batch_sizes_shares_shapes_and_a_choice_is_not_padded():
    def plan_batch_sizes(sizes):
        networks = {i: Network((32,), (0.5,), batch_size=size) for i, size in enumerate(sizes)}
        return {
            pack.shape.batch for pack in plan_packs(networks, CLEVELAND, costs.build_cpu_model())
        }

    assert plan_batch_sizes(range(16, 513)) == {16, 24, 32, 48, 64, 96, 128, 192, 242}
    assert plan_batch_sizes([20, 50, 100, 300, 400]) == {20, 50, 100, 242}


def test_gpu_packs_follow_free_memory_and_stay_short():
    networks = make_paper_trials(2000)
    with_much_memory, with_little_memory = (
        plan_packs(networks, CLEVELAND, costs.build_gpu_model(free)) for free in (4e10, 3e8)
    )
    assert len(with_much_memory) < len(with_little_memory) / 2
    tall = plan_packs(
        networks, costs.Problem(Columns(11, 1), (54_000,), 13_000), costs.build_gpu_model(4e10)
    )
    assert max(pack.cost for pack in tall) <= MAX_PACK_SECONDS


def test_short_trials_are_not_packed_with_far_longer_ones():
    epochs = np.geomspace(8, 240, 32).astype(int).tolist()
    networks = {i: Network((256,) * 3, (0.1,) * 3, epochs=n) for i, n in enumerate(epochs)}
    packs = plan_packs(
        networks, costs.Problem(Columns(70, 1), (3200,) * 5, 800), costs.build_gpu_model(1e10)
    )
    padded_epochs = sum(pack.shape.size / 5 * pack.networks[0].epochs for pack in packs)
    assert padded_epochs < 1.6 * sum(epochs)


def test_a_run_resumes_with_the_shapes_of_another_device():
    networks, devices = (
        make_paper_trials(600),
        (costs.build_gpu_model(1e10), costs.build_cpu_model()),
    )
    for before, now in (devices, devices[::-1]):
        known = {pack.shape for pack in plan_packs(networks, CLEVELAND, before)}
        packs = plan_packs(networks, CLEVELAND, now, known)
        assert sorted(trial for pack in packs for trial in pack.trials) == list(networks)


def test_a_small_round_reuses_a_compiled_shape():
    rounds = [{0: Network((width,) * 6, (0.5,) * 6)} for width in (50, 41)]
    [first] = plan_packs(rounds[0], CLEVELAND, costs.build_cpu_model())
    [second] = plan_packs(rounds[1], CLEVELAND, costs.build_cpu_model(), [first.shape])
    assert second.shape == first.shape
