"""Tune a PyTorch training loop on scikit-learn's digits, with pruning and checkpoints.

python -m sweep --config-dir examples/conf space=torch_loop trials=30 finalists=2 \\
    model=custom model.function=examples/torch_loop.py:train
"""

from typing import Any

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn


def train(config: dict[str, Any], trial: Any) -> None:
    pixels, labels = load_digits(return_X_y=True)
    parts = train_test_split(pixels.astype("float32") / 16, labels, random_state=0)
    x, x_val, y, y_val = map(torch.as_tensor, parts)
    torch.manual_seed(config["seed"])
    units = config["units"]
    model = nn.Sequential(
        nn.Linear(64, units), nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(units, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), config["learning_rate"])
    checkpoint = trial.folder / "checkpoint.pt"
    if trial.step:  # the trial was interrupted
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])

    for _ in range(trial.step, config["epochs"]):
        model.train()
        for rows in torch.randperm(len(x)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            logits = model(x_val)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"random": torch.get_rng_state()}, checkpoint)
        accuracy = (logits.argmax(1) == y_val).float().mean()
        trial.report({"loss": nn.functional.cross_entropy(logits, y_val), "accuracy": accuracy})
