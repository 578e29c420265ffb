#!/bin/sh
# Install the project on a node: [PYTHON=python3.12] sh install.sh REQUIREMENT...  (such as ".[gpu]")
# It gets an environment of its own, and leaves the machine's other packages alone.
set -eu
python=${PYTHON:-python3}

refuse() {
  echo "error: $(uname -n) $1" >&2
  exit 1
}

version=$("$python" --version 2>/dev/null) || version=missing
case $version in
  "Python 3.11."* | "Python 3.12."* | "Python 3.13."*) ;;
  *) refuse "needs Python 3.11 to 3.13, but $python is $version; PYTHON in the cluster file names another" ;;
esac
"$python" -c "import ensurepip" 2>/dev/null ||
  refuse "needs Python's venv module (on Debian and Ubuntu: apt install $(basename "$python")-venv)"
command -v tmux >/dev/null || refuse "needs tmux (on Debian and Ubuntu: apt install tmux)"

cd "$(dirname "$0")/.."
"$python" -m venv "$HOME/zoomsweep-env"
"$HOME/zoomsweep-env/bin/pip" install --disable-pip-version-check -c constraints.txt "$@"
