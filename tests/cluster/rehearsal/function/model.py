"""A user's function. It takes a step each second, until `~/finish` exists on its machine."""

import itertools
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from losses import compute_loss


def train(config: dict[str, float], trial: Any) -> None:
    checkpoint, first_step = trial.folder / "step", trial.step
    for step in itertools.count(first_step):
        assert (int(checkpoint.read_text()) if step else 0) == step
        checkpoint.write_text(str(step + 1))
        trial.report(compute_loss(config["x"], step))
        record = {
            "job": os.environ.get("SLURM_JOB_ID"),
            "host": socket.gethostname(),
            "gpu": os.environ["CUDA_VISIBLE_DEVICES"],
            "x": config["x"],
            "first_step": first_step,
            "step": step,
        }
        with (Path.home() / "steps.jsonl").open("a") as log:
            log.write(json.dumps(record) + "\n")
        if (Path.home() / "finish").exists():
            return
        time.sleep(1)
