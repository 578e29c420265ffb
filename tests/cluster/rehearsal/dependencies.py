"""The programs and wheels that the rehearsal fetches before it loses network access."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
AS_ROOT = ["sudo"] if os.geteuid() else []
_DEBIAN_PACKAGES = {
    "sshd": "openssh-server",
    "ssh": "openssh-client",
    "rsync": "rsync",
    "tmux": "tmux",
    "ip": "iproute2",
    "uptime": "procps",
}


def install_programs() -> None:
    missing = [
        package
        for program, package in _DEBIAN_PACKAGES.items()
        if not shutil.which(program, path=SYSTEM_PATH)
    ]
    if not missing:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"The rehearsal needs your system's packages for: {', '.join(missing)}")
    print("Installing", *missing, flush=True)
    commands = [
        ["apt-get", "update", "-qq"],
        ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing],
    ]
    if "openssh-server" in missing:
        # Debian would otherwise start the server, and open this machine to logins.
        commands.insert(0, ["install", "-D", "-m644", os.devnull, "/etc/ssh/sshd_not_to_be_run"])
    for command in commands:
        unattended = ["env", "DEBIAN_FRONTEND=noninteractive"]
        subprocess.run([*AS_ROOT, *unattended, *command], check=True, stdout=subprocess.DEVNULL)


def fetch_wheels(directory: Path) -> None:
    """Download the wheels that `install.sh` needs, unless `directory` is up to date."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        "boto3",
        "ray[default]",
    ]
    constraints = (ROOT / "constraints.txt").read_text()
    stamp = directory / hashlib.sha256(repr((requirements, constraints)).encode()).hexdigest()
    if stamp.exists():
        return
    print("Fetching wheels", flush=True)
    directory.mkdir(parents=True, exist_ok=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--disable-pip-version-check", "--quiet"]
    subprocess.run(
        [*pip, "-w", directory, "-c", ROOT / "constraints.txt", *requirements], check=True
    )
    # NVIDIA's are gigabytes, and of no use without a GPU. Empty ones let `.[gpu]` resolve.
    for name, version in re.findall(r"^(nvidia-\S+)==(\S+)", constraints, re.MULTILINE):
        _write_empty_wheel(directory, name, version)
    stamp.touch()


def _write_empty_wheel(directory: Path, name: str, version: str) -> None:
    stem = f"{name.replace('-', '_')}-{version}"
    contents = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, text in contents.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
