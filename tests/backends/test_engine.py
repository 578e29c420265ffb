"""The engine and the real trainer, on a device that is short of memory or cannot compile."""

import numpy as np
import pytest

from sweep.backends.pack.engine import Engine
from sweep.backends.pack.messages import DeviceInfo, RetrainJob, WorkerConfig
from sweep.storage.saved_model import SavedModel
from sweep.training import backend
from sweep.training.network import Network
from sweep.training.table import DeviceTable
from tests.training.tables import TASKS, make_fold, make_pack, make_table

NETWORK = Network((6,), (0.1,), epochs=3, batch_size=16)
OUT_OF_MEMORY_MESSAGES = [
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes",
    "Failed copying input tensor from CPU to GPU: Dst tensor is not initialized.",
    "failed to allocate 2.1GiB: CUDA_ERROR_OUT_OF_MEMORY",
    "failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED",
]


class PreloadedEngine(Engine):
    table = None

    def load_backend(self):
        self._table = PreloadedEngine.table = PreloadedEngine.table or make_table(
            "binary", [make_fold()]
        )
        return DeviceInfo("any", "any", 0.0)


def export_with_error(message, monkeypatch):
    def loop(table, shape):
        if shape.size > 1 and message:
            raise RuntimeError(message)
        return real(table, shape)

    real, engine = (
        DeviceTable.get_train_program,
        PreloadedEngine(WorkerConfig(TASKS["binary"], None, "cpu", 1)),
    )
    engine.load_backend()
    with monkeypatch.context() as patch:
        patch.setattr(DeviceTable, "get_train_program", loop)
        job = RetrainJob(make_pack([NETWORK], 4, (8,)), None, NETWORK.epochs)
        return SavedModel(engine.retrain_model(job, lambda _: None))(make_fold().validation.x)


@pytest.mark.parametrize("message", OUT_OF_MEMORY_MESSAGES)
def test_the_winner_is_exported_from_a_pack_that_has_to_be_halved(message, monkeypatch):
    expected = export_with_error(None, monkeypatch)
    np.testing.assert_allclose(export_with_error(message, monkeypatch), expected, rtol=1e-5)


def test_another_error_is_not_taken_for_lack_of_memory(monkeypatch):
    with pytest.raises(RuntimeError, match="no such kernel"):
        export_with_error("no such kernel", monkeypatch)


def test_a_gpu_that_is_listed_must_also_compile(monkeypatch):
    def raise_missing_libdevice(_):
        raise RuntimeError("libdevice not found at ./libdevice.10.bc")

    monkeypatch.setattr(backend, "has_gpu", lambda: True)
    assert backend.find_gpu_error() is None
    monkeypatch.setattr(backend, "compile_function", raise_missing_libdevice)
    assert "libdevice not found" in backend.find_gpu_error()
