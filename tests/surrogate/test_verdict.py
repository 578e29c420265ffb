import numpy as np

from surrogate.searchers.zoom import Zoom
from surrogate.space.space import Axis, Space
from surrogate.verdict import detect_signal, has_signal, rank

SPACE = Space((Axis("x", "float", 0, 1), Axis("y", "float", 0, 1)))


def make_quadratic_trials(count, noise, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.random((count, 2))
    truth = ((points - 0.3) ** 2).sum(axis=1)
    return SPACE.decode(points), truth + noise * rng.normal(size=count), truth


def test_a_lucky_trial_does_not_win():
    configs, losses, truth = make_quadratic_trials(100, noise=0.03)
    losses[truth.argsort()[60]] = losses.min() - 0.01
    assert truth[rank(SPACE, configs, losses)[0]] < np.quantile(truth, 0.15)


def test_failed_and_outside_configurations_are_never_listed():
    configs, losses, truth = make_quadratic_trials(20, noise=0)
    best = int(truth.argmin())
    configs += [configs[best], {"x": 0.3, "y": 0.3}, {"x": -0.1, "y": 0.3}, {"x": 0.3}]
    order = rank(SPACE, configs, [*losses, np.nan, -np.inf, -1, -1])
    assert sorted(order) == [i for i in range(20) if i != best]


def test_nothing_to_go_on():
    assert rank(SPACE, [], []) == []
    assert rank(SPACE, [{"x": 0, "y": 0}], [np.nan]) == []
    assert sorted(rank(Space(()), [{}, {}], [2.0, 1.0])) == [0, 1]
    assert not has_signal(SPACE, [], [])
    assert not has_signal(SPACE, make_quadratic_trials(30, 0)[0], [1.0] * 30)


def test_signal_is_found_on_a_noisy_surface():
    assert all(
        has_signal(SPACE, *make_quadratic_trials(60, noise=0.1, seed=seed)[:2])
        for seed in range(10)
    )


def test_noise_is_taken_for_signal_at_most_at_the_stated_level():
    rng = np.random.default_rng(0)
    claims = [
        has_signal(SPACE, make_quadratic_trials(60, 0, seed)[0], rng.normal(size=60))
        for seed in range(300)
    ]
    assert np.mean(claims) < 0.07


def test_a_zoom_that_crowds_round_luck_finds_no_signal():
    claims = 0
    for seed in range(15):
        zoom, rng = Zoom(SPACE, budget=40, seed=seed), np.random.default_rng([seed, 1])
        while (trial := zoom.ask()) is not None:
            zoom.tell(trial, rng.normal())
        claims += zoom.has_signal()
    assert claims <= 2


def test_few_trials_of_noise_are_too_few_to_tell_and_many_are_not():
    rng = np.random.default_rng(1)
    for count, expected in ((8, None), (60, False)):
        found = [
            detect_signal(SPACE, make_quadratic_trials(count, 0)[0], rng.normal(size=count))
            for _ in range(200)
        ]
        assert found.count(expected) >= 186
    assert detect_signal(SPACE, *make_quadratic_trials(60, noise=0.01)[:2]) is True
    assert detect_signal(Space(()), [{}], [1.0]) is False


def test_where_seeds_agree_exactly_any_difference_is_real():
    configs, losses, _ = make_quadratic_trials(3, noise=0)
    same = [[losses[0]] * 5]
    assert detect_signal(SPACE, configs, losses, same) is True
    assert detect_signal(SPACE, configs, [1.0] * 3, [[1.0] * 5]) is None
    for repeats in ([], [[0.1, 0.1]], [*same, [0.1, 0.1 + 1e-9]], [[np.inf] * 5]):
        assert detect_signal(SPACE, configs, losses, repeats) is None
    assert detect_signal(SPACE, [configs[0]] * 3, losses, same) is None
