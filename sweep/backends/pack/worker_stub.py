"""The script that the raylet runs to start a worker, when there is a prestarted process.

It sends its command to that process. If that is taken or has died, it runs Ray's own script.
"""

import json
import os
import socket
import sys

SOCKET_VARIABLE = "ZOOMSWEEP_WORKER_SOCKET"
SCRIPT_VARIABLE = "ZOOMSWEEP_WORKER_SCRIPT"


def send_command(socket_path: str, arguments: list[str]) -> bool:
    """Send `arguments` and the environment, and return whether a process has accepted them."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(socket_path)
            connection.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
            return bool(connection.recv(1))
    except OSError:
        return False


def receive_command(server: socket.socket) -> tuple[list[str], dict[str, str]]:
    """Accept one stub's arguments and environment."""
    with server.accept()[0] as connection, connection.makefile() as lines:
        arguments, environment = json.loads(lines.readline())
        connection.sendall(b"\n")
    return arguments, environment


if __name__ == "__main__":
    command = [os.environ[SCRIPT_VARIABLE], *sys.argv[1:]]
    if not send_command(os.environ[SOCKET_VARIABLE], command):
        os.execv(sys.executable, [sys.executable, *command])
