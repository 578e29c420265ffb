"""`make rehearse`: fetch the dependencies, then re-execute as root in new Linux namespaces."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pexpect

from sweep.errors import InputError
from sweep.process.exit_codes import install_interrupt_handlers, run_with_exit_code
from tests.cluster.rehearsal import (
    aws,
    dependencies,
    kuberay,
    object_storage,
    on_premises,
    ray_job,
    slurm,
)
from tests.cluster.rehearsal.checks import CheckFailedError, assert_true
from tests.cluster.rehearsal.datacenter import DataCenter, count_unrouted_packets
from tests.cluster.rehearsal.machine import NEW_NAMESPACES

# Each has SCENARIOS and run_scenarios, and may have REQUIRED_PROGRAMS.
_PARTS = {
    "on-premises": on_premises,
    "aws": aws,
    "slurm": slurm,
    "kuberay": kuberay,
    "ray-job": ray_job,
    "object-storage": object_storage,
}


def main() -> int:
    names = {name: None for part, module in _PARTS.items() for name in (part, *module.SCENARIOS)}
    parser = argparse.ArgumentParser(prog="make rehearse")
    add = parser.add_argument
    add("--only", nargs="+", choices=names, metavar="NAME", help=f"any of {', '.join(names)}")
    add("--wheels", type=Path, required=True, help="where wheels are kept")
    add("--keep", type=Path, help="directory that keeps the disks and installed packages")
    add("--kuberay-crd", type=Path, help="KubeRay's ray.io_rayjobs.yaml")
    args = parser.parse_args()
    if os.getpid() == 1 and os.environ.get("REHEARSAL_INSIDE"):
        return _run_in_namespaces(DataCenter(args.keep, args.wheels, args.kuberay_crd), args.only)
    if sys.platform != "linux":
        parser.error("the simulated machines are Linux namespaces, so this runs only on Linux")
    search_path = f"{dependencies.SYSTEM_PATH}:{os.environ['PATH']}"
    scenario_names = _select_scenarios(args, search_path)
    dependencies.install_programs()
    dependencies.fetch_wheels(args.wheels)
    work_directory = (
        args.keep or Path(tempfile.mkdtemp(prefix="rehearsal"))
    ).resolve() / "datacenter"
    # When the first process in these namespaces ends, the kernel ends every other.
    command = [
        *(*dependencies.AS_ROOT, "setpriv", "--pdeathsig=KILL", *NEW_NAMESPACES),
        *("env", "--ignore-environment", f"PATH={search_path}", "REHEARSAL_INSIDE=1"),
        *(sys.executable, "-B", "-m", __package__, "--only", *scenario_names),
        *(f"--wheels={args.wheels.resolve()}", f"--keep={work_directory}"),
        *([f"--kuberay-crd={args.kuberay_crd.resolve()}"] if args.kuberay_crd else []),
    ]
    try:
        return subprocess.run(command, cwd=dependencies.ROOT, umask=0o022).returncode
    finally:
        if not args.keep:
            subprocess.run([*dependencies.AS_ROOT, "rm", "-rf", work_directory.parent], check=True)


def _select_scenarios(args: argparse.Namespace, search_path: str) -> list[str]:
    """Return the scenarios of `--only`, or else all whose requirements are met."""
    selected = []
    for part, module in _PARTS.items():
        names = [name for name in module.SCENARIOS if {name, part} & set(args.only or _PARTS)]
        programs = getattr(module, "REQUIRED_PROGRAMS", ())
        missing = [program for program in programs if not shutil.which(program, path=search_path)]
        if module is kuberay and not args.kuberay_crd:
            missing.append("--kuberay-crd")
        if not missing:
            selected += names
        elif not args.only:
            print(f"SKIPPED: {part} needs {', '.join(missing)}", flush=True)
        elif names:
            raise InputError(f"{part} needs {', '.join(missing)}")
    return selected


def _run_in_namespaces(datacenter: DataCenter, scenario_names: list[str]) -> int:
    try:
        for part, module in _PARTS.items():
            if names := [name for name in module.SCENARIOS if name in scenario_names]:
                print(f"{part}:", flush=True)
                module.run_scenarios(datacenter, names)
        unrouted_counts = datacenter.unrouted_counts | {
            "datacenter": count_unrouted_packets(os.getpid())
        }
        assert_true(
            "no machine tried an address outside the data center",
            not any(unrouted_counts.values()),
            unrouted_counts,
        )
    except (CheckFailedError, pexpect.ExceptionPexpect) as error:
        print(
            f"FAILED: {error}\nARGS='--keep DIRECTORY' keeps the machines' logs.", file=sys.stderr
        )
        return 1
    return 0


if __name__ == "__main__":
    install_interrupt_handlers()
    sys.exit(run_with_exit_code(main))
