"""Keep forked trials from drawing the same numbers from an unseeded generator."""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class RandomStateReset:
    """Reseeds random number generators from entropy, except those that the user has seeded."""

    def __init__(self) -> None:
        self._seeded_python_state: Any = None
        self._bit_generators: list[Any] = []

    @contextmanager
    def track_seeding(self) -> Iterator[None]:
        """Record the state of `random` if it is seeded in this block, since a fork reseeds it."""
        original_seed, is_seeded = random.seed, self._seeded_python_state is not None

        def seed(a: Any = None, version: int = 2) -> None:
            nonlocal is_seeded
            is_seeded = a is not None
            original_seed(a, version)

        random.seed = seed
        try:
            yield
        finally:
            random.seed = original_seed
            self._seeded_python_state = random.getstate() if is_seeded else None

    def collect_generators(self) -> None:
        """Find the unseeded NumPy generators among the objects since the last `gc.freeze`."""
        if numpy_random := sys.modules.get("numpy.random"):
            self._bit_generators += [
                value
                for value in gc.get_objects()
                if issubclass(type(value), numpy_random.BitGenerator) and _is_unseeded(value)
            ]

    def reseed_numpy_generators(self) -> None:
        """Reseed the collected generators from entropy."""
        while self._bit_generators:
            if _is_unseeded(bit_generator := self._bit_generators.pop()):
                bit_generator.state = type(bit_generator)().state
                bit_generator.seed_seq.__init__()  # `spawn` derives child generators from it

    def reseed_generators(self) -> None:
        """Set all generators of a process that has just been forked."""
        if self._seeded_python_state:
            random.setstate(self._seeded_python_state)
        self.reseed_numpy_generators()
        # PyTorch's own initial seed has 53 or 64 random bits.
        torch = sys.modules.get("torch")
        if torch and torch.initial_seed() >= 2**32:
            torch.default_generator.seed()


def _is_unseeded(bit_generator: Any) -> bool:
    """NumPy draws 128 bits of entropy if it gets no seed. Legacy seeding sets no `seed_seq`."""
    entropy = getattr(bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy >= 2**96
