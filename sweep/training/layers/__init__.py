"""A network is a list of layers. A new layer type is a file here and a line in `build_layers`."""

from collections.abc import Sequence
from itertools import pairwise

from sweep.training.folds import Columns
from sweep.training.layers.dense import Dense
from sweep.training.layers.dropout import Dropout
from sweep.training.layers.embedding import Embedding
from sweep.training.layers.layer import Layer
from sweep.training.layers.robust import Robust
from sweep.training.layers.scale import Scale
from sweep.training.network import Extras, Network, Shape

Layers = tuple[Layer, ...]


def build_layers(network: Network | Shape, columns: Columns) -> Layers:
    """Return a network's layers or, for a shape, the layers that its members are padded to."""
    return build_layers_from_parts(network.extras, network.widths, network.activation, columns)


def build_layers_from_parts(
    extras: Extras, widths: Sequence[int], activation: str, columns: Columns
) -> Layers:
    """Return the layers. The planner passes an array for each width, to cost many at once."""
    layers: list[Layer] = []
    width = columns.features
    if extras.robust:
        layers.append(Robust(width, columns.numeric))
    if embedded_columns := columns.numeric if extras.frequencies else ():
        layers.append(embedding := Embedding(width, embedded_columns, extras.frequencies))
        width = embedding.outputs
    if extras.scaled:
        layers.append(Scale(columns.features, embedded_columns))
    for depth, (fan_in, fan_out) in enumerate(pairwise((width, *widths, columns.outputs))):
        hidden = activation if depth < len(widths) else None
        residual = extras.residual and 0 < depth < len(widths)
        layers += [Dropout(fan_in, depth), Dense(fan_in, fan_out, hidden, depth, residual)]
    return tuple(layers)


def count_parameters(network: Network, columns: Columns) -> int:
    shapes = (shape for layer in build_layers(network, columns) for shape in layer.shapes)
    return sum(rows * units for rows, units in shapes)
