"""The specifications of a network, of a compiled shape and of a pack."""

from dataclasses import dataclass
from typing import NamedTuple

# Each maps 0 to 0, so a padded unit with zero weights outputs zero and gets no gradient.
ACTIVATIONS = ("relu", "gelu", "silu", "tanh", "elu", "leaky_relu")


class Extras(NamedTuple):
    """The layers that a network has besides plain dense layers and dropout."""

    robust: bool = False
    frequencies: int = 0
    scaled: bool = False
    residual: bool = False


@dataclass(frozen=True)
class Network:
    """Dense layers of `widths` units, each followed by dropout, trained with Adam.

    Every field but the first three is a hyperparameter of the same name, with this default.
    """

    widths: tuple[int, ...]
    dropouts: tuple[float, ...]
    seed: int = 0
    input_dropout: float = 0.0
    activation: str = "relu"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 128
    epochs: int = 150
    scaling: str = "standard"
    frequencies: int = 0
    frequency_scale: float = 1.0
    input_scale_rate: float = 0.0
    relevance: float = 0.0
    connections: str = "plain"
    output_init: str = "glorot"
    schedule: str = "constant"
    beta_2: float = 0.999
    keep_epoch: str = "last"

    @property
    def extras(self) -> Extras:
        return Extras(
            robust=self.scaling == "robust",
            frequencies=self.frequencies,
            scaled=self.input_scale_rate > 0 or self.relevance > 0,
            residual=self.connections == "residual",
        )


@dataclass(frozen=True)
class Shape:
    """All that a compiled program depends on, besides the table."""

    size: int  # members: one for each trial and fold, and padding
    widths: tuple[int, ...]
    activation: str
    batch: int  # a member's own may be smaller, unless there is a tail
    # With a tail, an epoch is `full` steps of `batch` rows and one of `tail` rows.
    # Without, every step has `batch` rows and the epoch's last is padded.
    full: int = 1
    tail: int = 0
    extras: Extras = Extras()  # noqa: RUF009

    @property
    def step_variant_count(self) -> int:
        """The number of step variants that are compiled."""
        return 2 if self.tail else 1


@dataclass(frozen=True)
class Pack:
    """Trials that train together as one computation."""

    shape: Shape
    trials: tuple[int, ...]
    networks: tuple[Network, ...]
    cost: float = 0.0  # the planner's estimate, in seconds
