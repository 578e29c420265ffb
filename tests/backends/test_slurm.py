"""What needs no Slurm. `make rehearse` runs cluster/slurm.sbatch under the real daemons."""

import pytest

from sweep.backends.slurm.node import build_resource_options
from sweep.errors import InputError
from sweep.slurm import run_job


@pytest.mark.parametrize(
    ("variables", "gpu_count", "mebibytes"),
    [
        ({}, 0, None),
        ({"SLURM_MEM_PER_NODE": "0"}, 0, None),  # --mem=0 requests all of the node's memory
        ({"SLURM_MEM_PER_NODE": "1000", "CUDA_VISIBLE_DEVICES": "0,1"}, 0, 1000),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_GPUS_ON_NODE": "1"}, 1, 300),
        ({"SLURM_MEM_PER_GPU": "500", "SLURM_GPUS_ON_NODE": "2"}, 2, 1000),
    ],
)
def test_a_node_offers_only_the_allocated_resources(variables, gpu_count, mebibytes):
    expected = ["--num-cpus=3", f"--num-gpus={gpu_count}"]
    expected += [f"--memory={mebibytes * 2**20}"] if mebibytes else []
    assert build_resource_options({"SLURM_CPUS_ON_NODE": "3"} | variables) == expected


def test_the_launcher_requires_a_slurm_job(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(InputError, match="SLURM_JOB_ID is not set"):
        run_job([])
