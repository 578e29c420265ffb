"""Runs the commands of docs/guides/table.md, with the run made small."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


def test_guide_commands_produce_the_documented_output(tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "guides" / "table.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)\n```", guide, re.DOTALL))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    completed = subprocess.run(
        ["sh", "-ec", script.replace("time_limit=1m", "trials=2 epochs=10 space.units=16")],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PATH": path},
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, completed.stderr
    assert re.search(r"On \d+ test rows", guide)[0] in completed.stdout
    assert (
        re.search(r"Left out.*\bid\b", completed.stdout) and "gradient boosting" in completed.stdout
    )
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions) == ["id", "prediction", "probability_0", "probability_1"]
    assert predictions[["id", "prediction"]].to_numpy().tolist() == [[i, 0] for i in range(5)]
    contributions = pd.read_csv(tmp_path / "contributions.csv", index_col="id")
    assert list(contributions.sum(axis=1)) == pytest.approx(
        list(predictions.probability_1), abs=1e-5
    )

    # The ONNX example of docs/predict.md.
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "predict.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    exec(next(code for code in examples if "onnxruntime" in code), variables := {})
    assert variables["probabilities"] == pytest.approx(predictions.to_numpy()[:, 2:], abs=1e-5)

    # Predicting loads no backend, and so cannot take a GPU's memory.
    check = (
        "import sys, sweep; sweep.open_run('runs/tumours').predict('new.csv');"
        "assert not {'keras', 'tensorflow', 'jax', 'ray'} & set(sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, env=environment, check=True)
