"""A function on a real Ray cluster of several nodes, all on loopback."""

from pathlib import Path

import sweep
from tests.backends.test_cluster import NODE, cluster, drain_node  # noqa: F401
from tests.runs import command

SOURCE = """
import time
from pathlib import Path

def train(config, trial, markers):
    weights, first_step = trial.folder / "weights", trial.step
    for step in range(first_step, 4):
        assert (weights.read_bytes() if step else b"") == bytes([step]) * 6_000_000 * step
        weights.write_bytes(bytes([step + 1]) * 6_000_000 * (step + 1))
        print("step", step)
        if step > first_step:
            Path(markers, str(step)).touch()
            time.sleep(300)
        trial.report({"loss": 1 / (step + 1), "first_step": first_step})
"""


def test_a_trial_continues_on_another_node_after_a_loss_and_drains(cluster, tmp_path):  # noqa: F811
    (tmp_path / "model.py").write_text(SOURCE)
    process = command.start_command(
        *("compute=cluster", f"compute.address={cluster.address}", "compute.device=cpu"),
        *("model=custom", f"model.function={tmp_path}/model.py:train", "space.x=1"),
        *(f"model.arguments.markers={tmp_path}", f"out={tmp_path / 'run'}"),
    )
    try:
        nodes = [cluster.add_node(**NODE)]
        command.wait_until((tmp_path / "1").exists)
        cluster.remove_node(nodes[0], allow_graceful=False)
        nodes.append(cluster.add_node(**NODE))
        for step in "23":  # if drains counted as failures, the trial would exceed its retries
            command.wait_until((tmp_path / step).exists)
            drain_node(nodes[-1])
            nodes.append(cluster.add_node(**NODE))
    finally:
        done = command.wait_for_exit(process)

    assert done.returncode == 0, done.stderr
    result = sweep.open_run(tmp_path / "run")
    assert list(result.curves["first_step"]) == [0, 1, 2, 3]
    assert nodes[3].node_id in (tmp_path / "run/journal.jsonl").read_text()
    assert Path(result.files, "weights").read_bytes() == b"\4" * 24_000_000
    assert Path(result.files, "output.log").read_text().endswith("step 3\n")
