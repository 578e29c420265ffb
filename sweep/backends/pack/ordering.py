"""The order in which a batch's packs are trained. It does not affect their results."""

from collections.abc import Sequence

from sweep.training.network import Pack

MAX_SHAPES_PER_WAVE = 48
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def order_packs(packs: Sequence[Pack], slot_count: int) -> list[Pack]:
    """Interleave packs of all sizes, so that an interrupted run covers the space.

    Long packs move forward, so that `slot_count` slots finish together.
    """
    interleaved = _interleave_by_cost(packs)
    makespan = sum(pack.cost for pack in packs) / slot_count
    start_times = {
        pack.trials: (index + 1) / len(packs) * (makespan - 2 * pack.cost)
        for index, pack in enumerate(interleaved)
    }
    return sorted(interleaved, key=lambda pack: start_times[pack.trials])


def _interleave_by_cost(packs: Sequence[Pack]) -> list[Pack]:
    """Many shapes come in waves, so that a replaced worker recompiles few of them."""
    by_cost = sorted(packs, key=lambda pack: (pack.cost, pack.trials[0]))
    shapes = dict.fromkeys(pack.shape for pack in by_cost)
    wave_count = -(-len(shapes) // MAX_SHAPES_PER_WAVE)
    waves = {shape: index % wave_count for index, shape in enumerate(shapes)}
    positions = {pack.trials: index * _GOLDEN_RATIO % 1 for index, pack in enumerate(by_cost)}
    return sorted(packs, key=lambda pack: (waves[pack.shape], positions[pack.trials]))
