from dataclasses import replace

import keras
import numpy as np
import pytest

from sweep.training import backend, schedules, training
from sweep.training.network import ACTIVATIONS, Network
from sweep.training.table import _create_trainer
from sweep.training.trials import train_pack
from tests.training.tables import TASKS, make_fold, make_pack, make_table

NETWORK = Network((6, 6), (0.2, 0.2), seed=7, batch_size=16, epochs=20, learning_rate=0.01)


@pytest.fixture(scope="module")
def table():
    return make_table("binary", [make_fold()])


def test_a_result_is_independent_of_index_neighbours_and_chunks(table, monkeypatch):
    others = [replace(NETWORK, seed=seed, widths=(8, 3)) for seed in (1, 2)]
    first = train_pack(table, make_pack([NETWORK, *others], 3, (8, 8)))[0]
    monkeypatch.setattr(training, "CHUNK_SECONDS", 1e-9)
    progress = []
    last = train_pack(table, make_pack([others[1], NETWORK], 3, (8, 8)), progress.append)[1]

    assert first.metrics["val_loss"] < 0.5
    assert replace(first, trial=1) == last
    assert progress == [step / 60 for step in range(1, 61)]


def test_a_padded_batch_trains_as_it_does_alone(table):
    networks = [replace(NETWORK, batch_size=size) for size in (16, 13, 9)]
    together = train_pack(table, make_pack(networks, 3, (8, 8)))
    for network, packed in zip(networks[1:], together[1:], strict=True):
        [alone] = train_pack(table, make_pack([network], 1, (8, 8)))
        assert packed.metrics["train_loss"] == pytest.approx(alone.metrics["train_loss"], rel=1e-4)
    assert len({result.metrics["train_loss"] for result in together}) == 3


def test_rates_widths_and_epochs_compile_nothing(table, monkeypatch):
    traces, real = [], backend.compile_function
    monkeypatch.setattr(
        backend, "compile_function", lambda f: real(lambda *a: (traces.append(1), f(*a))[1])
    )
    monkeypatch.setattr(backend, "compile_if_needed", real)
    _create_trainer.cache_clear()
    changed = replace(NETWORK, widths=(3, 9), dropouts=(0, 0.999), weight_decay=0.1, epochs=2)
    results = [
        train_pack(table, make_pack([network], 1, (9, 9)))[0] for network in (NETWORK, changed)
    ]
    assert len(traces) == 1
    assert [result.status for result in results] == ["ok", "ok"]


def test_curves_end_at_the_result(table):
    pack = make_pack([NETWORK, replace(NETWORK, epochs=8)], 3, (8, 8))
    for result, plain, epochs in zip(
        train_pack(table, pack, record_curves=True), train_pack(table, pack), (20, 8), strict=True
    ):
        assert result.curve[-1] == [epochs, plain.metrics["train_loss"], plain.metrics["val_loss"]]
        assert len(result.curve) > 1


def test_packed_folds_give_the_mean_of_separately_trained_folds():
    folds = [
        make_fold(train=count, seed=count) for count in (32, 33)
    ]  # two steps an epoch, and three
    [packed] = train_pack(make_table("binary", folds), make_pack([NETWORK], 2, (8, 8)))
    separate = [
        train_pack(make_table("binary", [one]), make_pack([NETWORK], 1, (8, 8)))[0] for one in folds
    ]
    for name in ("train_loss", "val_loss", "val_auc"):
        assert packed.metrics[name] == pytest.approx(
            np.mean([one.metrics[name] for one in separate]), rel=1e-4
        )


def test_validation_rows_do_not_reach_the_weights():
    data = make_fold()
    corrupted = replace(data, validation=replace(data.validation, y=1 - data.validation.y))
    pack = make_pack([NETWORK], 1, (8, 8))
    [a], [b] = (train_pack(make_table("binary", [one]), pack) for one in (data, corrupted))
    assert a.metrics["train_loss"] == b.metrics["train_loss"]
    assert a.metrics["val_accuracy"] == pytest.approx(1 - b.metrics["val_accuracy"])


def test_a_snapshots_weights_give_its_calibrated_predictions():
    table = make_table("multiclass", [make_fold("multiclass")], averaged=True)
    overfits = replace(NETWORK, dropouts=(0, 0), learning_rate=0.1, epochs=80)
    pack = make_pack([overfits], 1, (8, 8))
    [result], [raw] = (
        train_pack(table, pack),
        train_pack(make_table("multiclass", [make_fold("multiclass")]), pack),
    )
    h, (*hidden, output) = table.folds.rows.x[40:], filter(None, result.snapshots[0].weights)
    for kernel, bias in hidden:
        h = np.maximum(h @ kernel[0] + bias[0], 0)

    np.testing.assert_allclose(h @ output[0][0] + output[1][0], result.snapshots[0].logits, 1e-3)
    assert result.metrics["val_loss"] < 0.8 * raw.metrics["val_loss"]


def test_the_best_epoch_is_the_best_checkpoint_whatever_the_neighbours():
    folds = [make_fold(train=count, seed=count) for count in (32, 33)]
    table = make_table("binary", folds, averaged=True)
    overfits = replace(NETWORK, dropouts=(0, 0), learning_rate=0.1, epochs=40, keep_epoch="best")
    neighbour = replace(overfits, epochs=9, seed=1, batch_size=9)
    [alone] = train_pack(table, make_pack([overfits], 4, (8, 8)))
    packed, _ = train_pack(table, make_pack([overfits, neighbour], 4, (8, 8)))
    y = table.folds.get_targets(table.folds.validation_indices)[0]
    losses = {one.epoch: TASKS["binary"].compute_loss(one.logits, y) for one in packed.snapshots}

    assert packed.journal_record == alone.journal_record
    assert packed.best_epoch in schedules.list_checkpoint_epochs(overfits)
    assert packed.metrics["val_loss"] == losses["best"] < losses["last"]
    [last] = train_pack(table, make_pack([replace(overfits, keep_epoch="last")], 4, (8, 8)))
    assert (last.metrics["val_loss"], len(last.snapshots)) == (losses["last"], 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_padded_unit_outputs_zero(name):
    assert np.asarray(keras.activations.get(name)(keras.ops.zeros(1))) == 0


def test_each_trial_keeps_the_weights_of_its_own_best_checkpoint():
    table = make_table(
        "binary", [make_fold(train=count, seed=count) for count in (32, 33)], averaged=True
    )
    overfits = replace(NETWORK, dropouts=(0, 0), epochs=40, keep_epoch="best")
    networks = [replace(overfits, learning_rate=rate) for rate in (0.3, 0.1, 0.03)]
    results = train_pack(table, make_pack(networks, 8, (8, 8)))

    assert len({result.best_epoch for result in results}) > 1
    for snapshot in (snapshot for result in results for snapshot in result.snapshots):
        h = table.folds.rows.x[table.folds.validation_indices].reshape(2, 30, -1)
        *hidden, output = filter(None, snapshot.weights)
        for kernel, bias in hidden:
            h = np.maximum(h @ kernel + bias, 0)
        logits = (h @ output[0] + output[1]).reshape(-1, 1)
        np.testing.assert_allclose(logits, snapshot.logits, atol=1e-4)
