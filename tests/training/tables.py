"""Small random tables and packs for the trainer's tests."""

from dataclasses import replace

import numpy as np

from sweep.data.rows import Fold, Rows
from sweep.metrics.scores import Task
from sweep.training.folds import Folds
from sweep.training.network import Pack, Shape
from sweep.training.table import DeviceTable

FEATURES = 5
TASKS = {
    "binary": Task("binary"),
    "multiclass": Task("multiclass", 3),
    "regression": Task("regression", 1, mean=10.0, scale=3.0),
}


def make_rows(kind, count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, FEATURES)).astype(np.float32)
    signal = x[:, 0] - x[:, 1] + 0.3 * rng.normal(size=count)
    y = {"binary": signal > 0, "multiclass": np.digitize(signal, [-0.6, 0.6]), "regression": signal}
    return Rows(x, y[kind].astype(np.float32))


def make_fold(kind="binary", train=40, seed=0):
    return Fold(make_rows(kind, train, seed), make_rows(kind, 30, seed + 100))


def make_table(kind, folds, averaged=False):
    return DeviceTable(TASKS[kind], replace(Folds.concatenate(folds), are_averaged=averaged))


def make_pack(networks, size, widths, **shape):
    first = networks[0]
    full_shape = Shape(
        size, widths, first.activation, first.batch_size, extras=first.extras, **shape
    )
    return Pack(full_shape, tuple(range(len(networks))), tuple(networks), 0.01)
