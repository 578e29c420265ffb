"""A pack member matches plain Keras step for step, from the same weights, rows and masks."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import ops

from sweep.storage.saved_model import SavedModel
from sweep.training.export import build_keras_model
from sweep.training.layers import count_parameters
from sweep.training.layers.embedding import OUTPUTS_PER_COLUMN, Embedding
from sweep.training.member import Member
from sweep.training.network import ACTIVATIONS, Network
from sweep.training.profile import FeatureProfile
from sweep.training.training import Training
from sweep.training.trials import train_pack
from tests.training.draws import draw_batches, draw_kernel, draw_mask
from tests.training.tables import FEATURES, TASKS, make_fold, make_pack, make_table

LOSSES = {
    "binary": lambda: keras.losses.BinaryCrossentropy(from_logits=True),
    "multiclass": lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    "regression": keras.losses.MeanSquaredError,
}
BASE = Network((7, 12, 5), (0.3, 0.0, 0.5), seed=3, batch_size=16, epochs=3)
MODERN = replace(
    BASE,
    widths=(7, 7, 7),
    connections="residual",
    activation="silu",
    learning_rate=0.003,
    weight_decay=0.2,
    scaling="robust",
    frequencies=4,
    frequency_scale=0.5,
    input_scale_rate=5.0,
    relevance=0.5,
    output_init="zero",
    schedule="cosine",
    beta_2=0.95,
)
NUMERIC = [0, 1, 3, 4]


class FixedDropout(keras.layers.Layer):
    def __init__(self, rate):
        super().__init__()
        self.rate, self.mask = rate, None

    def call(self, x):
        return x if self.mask is None else x * self.mask / (1 - self.rate)


class PeriodicEmbedding(keras.layers.Layer):
    def __init__(self, initial):
        super().__init__()
        self.embedding_weights = [
            self.add_weight(w.shape, keras.initializers.Constant(w)) for w in initial
        ]

    def call(self, x):
        frequencies, phases, mixes = self.embedding_weights
        turns = ops.take(x, np.array(NUMERIC), axis=1)[:, :, None] * frequencies + phases
        within = ops.mod(turns, 1.0)
        waves = ops.where(within < 0.5, within * (0.5 - within), (within - 0.5) * (within - 1)) * 64
        mixed = ops.einsum(
            "rfk,fmk->rfm", waves, ops.reshape(mixes, (len(NUMERIC), OUTPUTS_PER_COLUMN, -1))
        )
        return ops.concatenate(
            [x, ops.reshape(mixed, (-1, len(NUMERIC) * OUTPUTS_PER_COLUMN))], axis=1
        )


class LearnedScale(keras.layers.Layer):
    def __init__(self, rate, gain):
        super().__init__()
        self.rate, self.gain, self.change = rate, gain, self.add_weight(gain.shape, "zeros")

    def call(self, x):
        return (2 * x + x * self.rate * self.change) * self.gain

    def get_weights(self):
        return [np.asarray(self.call(1.0))]


class Residual(keras.layers.Dense):
    def call(self, x):
        return x + super().call(x)


def scale_robustly(x):
    low, median, high = np.quantile(x[:, NUMERIC], [0.25, 0.5, 0.75], axis=0)
    z = x.copy()
    z[:, NUMERIC] = (x[:, NUMERIC] - median) / (high - low)
    return z / np.sqrt(1 + (z / 3) ** 2)


def train_plain_keras(network, kind, train, relevance):
    """Yields the weights after each step."""
    model, width = keras.Sequential([keras.Input((FEATURES,))]), FEATURES
    if network.frequencies:
        model.add(
            PeriodicEmbedding(
                Embedding(width, NUMERIC, network.frequencies).build_initializer_inputs(network)
            )
        )
        width += len(NUMERIC) * OUTPUTS_PER_COLUMN
    if network.input_scale_rate:
        gain = relevance**network.relevance
        gain *= np.sqrt(train.x.var(axis=0).sum() / (train.x * gain).var(axis=0).sum())
        sources = [*range(FEATURES), *np.repeat(NUMERIC, OUTPUTS_PER_COLUMN)]
        model.add(LearnedScale(network.input_scale_rate, gain[sources].astype(np.float32)))
    sizes = (width, *network.widths, TASKS[kind].outputs)
    dropout_layers = [FixedDropout(rate) for rate in (network.input_dropout, *network.dropouts)]
    for layer, dropout in enumerate(dropout_layers):
        activation = network.activation if layer < len(network.widths) else None
        model.add(dropout)
        is_residual = network.connections == "residual" and layer and activation
        model.add(
            dense := (Residual if is_residual else keras.layers.Dense)(sizes[layer + 1], activation)
        )
        kernel = draw_kernel(network.seed, layer, *sizes[layer : layer + 2])
        kernel *= bool(activation) or network.output_init == "glorot"
        dense.set_weights([kernel, np.zeros(sizes[layer + 1])])
    adam = keras.optimizers.Adam(
        network.learning_rate, beta_2=network.beta_2, weight_decay=network.weight_decay or None
    )
    model.compile(adam, LOSSES[kind](), run_eagerly=True, jit_compile=False)
    steps = network.epochs * -(-len(train.y) // network.batch_size)
    x = scale_robustly(train.x) if network.scaling == "robust" else train.x
    cosine = keras.optimizers.schedules.CosineDecay(network.learning_rate, 2 * steps)
    batches = draw_batches(
        network.seed, np.arange(len(train.y)), network.batch_size, network.epochs
    )
    for step, batch in enumerate(batches):
        for layer, dropout in enumerate(dropout_layers):
            mask = draw_mask(network.seed, layer, dropout.rate, step, len(batch), sizes[layer])
            dropout.mask = mask.astype(np.float32)
        if network.schedule == "cosine":
            adam.learning_rate = cosine(2 * step + 1) * min((step + 0.5) / (steps / 20), 1)
        weight = None if train.weight is None else train.weight[batch]
        model.train_on_batch(x[batch], train.y[batch], weight)
        yield [weights for layer in model.layers for weights in layer.get_weights()]


def add_binary_column(data, weighted=False):
    """Column 2 gets two values, so it is neither scaled nor embedded."""
    for rows in (data.train, data.validation):
        rows.x[:, 2] = rows.x[:, 2] > 0
    if not weighted:
        return data
    add_weights = lambda rows: replace(rows, weight=np.abs(rows.x[:, 4]))  # noqa: E731
    return replace(data, train=add_weights(data.train), validation=add_weights(data.validation))


def get_flat_weights(training, trial):
    return [array[0] for layer in training.fetch_weights([trial])[0] for array in layer]


CASES = {
    "padded last batch": ("binary", BASE, {}),
    "own step for the last batch": ("binary", BASE, {"full": 2, "tail": 8}),
    "every rate": (
        "multiclass",
        replace(BASE, activation="gelu", input_dropout=0.2, learning_rate=0.01, weight_decay=0.5),
        {},
    ),
    "regression": ("regression", replace(BASE, activation="tanh"), {}),
    "modern, with row weights": ("multiclass", replace(MODERN, input_dropout=0.1, epochs=4), {}),
}


@pytest.mark.parametrize(("kind", "network", "shape"), CASES.values(), ids=CASES)
def test_a_padded_member_beside_a_diverging_one_matches_keras(kind, network, shape):
    data = add_binary_column(make_fold(kind), weighted=network.frequencies)
    exploding = replace(network, widths=(16, 16, 16), learning_rate=1e30, seed=1)
    longer = replace(
        network,
        widths=(2, 2, 2) if network.frequencies else (1, 3, 2),
        dropouts=(0.999,) * 3,
        epochs=5,
    )
    pack = make_pack([exploding, network, longer], 4, (16, 16, 16), **shape)
    table = make_table(kind, [data])
    training, compared = Training(table, pack), 0
    relevance = FeatureProfile(table.task, table.folds, 0).relevance
    for step, expected in enumerate(train_plain_keras(network, kind, data.train, relevance), 1):
        if shape and step % 3:
            continue
        assert list(training.advance(step))[-1] == step
        for actual, reference in zip(get_flat_weights(training, 1), expected, strict=True):
            np.testing.assert_allclose(
                actual.reshape(reference.shape), reference, rtol=1e-5, atol=2e-6
            )
        compared += 1
    assert compared == network.epochs * (1 if shape else 3)

    last = get_flat_weights(training, 1)
    assert list(training.advance(training.step_count))[-1] == 15
    for after, before in zip(get_flat_weights(training, 1), last, strict=True):
        np.testing.assert_array_equal(after, before)  # its epochs are over
    assert [result.status for result in train_pack(table, pack)] == ["diverged", "ok", "ok"]


def save_and_load(model, directory):
    model.save(path := directory / "model.keras")
    return keras.saving.load_model(path), SavedModel(path.read_bytes())


@pytest.mark.parametrize("kind", TASKS)
def test_the_exported_model_scores_what_the_pack_does(kind, tmp_path):
    data, task, pack = make_fold(kind), TASKS[kind], make_pack([BASE], 1, (16, 16, 16))
    table = make_table(kind, [data])
    training = Training(table, pack)
    list(training.advance(training.step_count))
    scores = train_pack(table, pack)[0].metrics
    model, saved = save_and_load(
        build_keras_model(table, [Member(BASE, *training.fetch_weights([0]))]), tmp_path
    )
    x, y = data.validation.x, data.validation.y

    assert isinstance(model, keras.Sequential)
    assert model.count_params() == count_parameters(BASE, table.columns)
    assert task.compute_loss(saved.predict_logits(x), y) == pytest.approx(
        scores["val_loss"], rel=1e-5
    )
    np.testing.assert_allclose(saved(x), model(x), rtol=1e-5)
    loss, metric = model.evaluate(x, y * task.scale + task.mean, verbose=0)
    if kind == "regression":
        assert metric == pytest.approx(scores["val_loss"], rel=1e-5)
    else:
        assert (loss, metric) == pytest.approx(
            (scores["val_loss"], scores["val_accuracy"]), rel=1e-5
        )


def test_an_exported_ensemble_is_the_weighted_mean_of_its_members_folds(tmp_path):
    table = make_table(
        "multiclass", [add_binary_column(make_fold("multiclass", seed=s)) for s in (0, 1)], True
    )
    fast_learner = replace(MODERN, learning_rate=0.05)
    networks = [
        fast_learner,
        replace(fast_learner, seed=4, input_scale_rate=0.0),
        replace(fast_learner, widths=(3,) * 3),
    ]
    training = Training(table, make_pack(networks, 6, (16, 16, 16)))
    list(training.advance(training.step_count))
    member_weights, rows = (0.5, 0.2, 0.3), np.arange(30)
    members = list(
        map(Member, networks, training.fetch_weights([0, 1, 2]), member_weights, [range(2)] * 3)
    )
    model, saved = save_and_load(build_keras_model(table, members), tmp_path)
    by_member = training.predict_logits(np.stack([rows, rows]))
    x = table.folds.rows.x[rows]

    assert np.abs(by_member[0, 0] - by_member[0, 1]).max() > 0.1
    expected = np.tensordot(member_weights, by_member.mean(axis=1), 1)
    np.testing.assert_allclose(saved.predict_logits(x), expected, atol=1e-5)
    np.testing.assert_allclose(saved(x), model(x), atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_saved_model_runs_in_numpy_as_in_keras(activation, tmp_path):
    layers = [keras.layers.Dense(9, activation), keras.layers.Activation("softmax")]
    model, saved = save_and_load(keras.Sequential([keras.Input((4,)), *layers]), tmp_path)
    x = np.random.default_rng(0).normal(size=(50, 4)) * np.logspace(-2, 3, 50)[:, None]
    np.testing.assert_allclose(saved.predict_logits(x), model.layers[0](x), rtol=1e-4, atol=1e-5)
    assert saved(x[:0]).shape == (0, 9)
