"""A real S3 server: SeaweedFS, with one bucket."""

import os
import random
import secrets
import subprocess
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from tests.cluster.rehearsal.checks import wait_until

BUCKET = "rehearsal"
_SERVICES = ("s3", "master", "volume", "filer", "admin")


class S3Server:
    """Keeps its objects in `directory`, so that they survive a restart.

    Attributes:
        environment: The variables that a client needs.
        filesystem: A client.
    """

    def __init__(self, directory: Path, address: str = "127.0.0.1") -> None:
        directory.mkdir(parents=True)
        self._directory, self._address = directory, address
        # SeaweedFS names Unix sockets in /tmp by port, so with fixed ports two servers would
        # reach each other even from separate network namespaces. It also uses each port + 10,000.
        self._first_port = random.randrange(21_000, 22_700, len(_SERVICES))
        endpoint = f"http://{address}:{self._first_port}"
        key, secret = secrets.token_hex(8), secrets.token_hex(16)
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.filesystem = fs.S3FileSystem(
            access_key=key,
            secret_key=secret,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        self.start_process()

    def start_process(self) -> None:
        """Start the server, and wait until it accepts writes."""
        command = [
            *("weed", "mini", f"-dir={self._directory}"),
            *(f"-{name}.port={port}" for port, name in enumerate(_SERVICES, self._first_port)),
            *(f"-ip={self._address}", f"-ip.bind={self._address}", "-master.telemetry=false"),
            *("-admin.ui=false", "-webdav=false", "-s3.port.iceberg=0"),
        ]
        with (self._directory / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(
                command, env=os.environ | self.environment, stdout=log, stderr=log
            )
        wait_until("the S3 server", self._try_write)

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()

    def read_objects(self, prefix: str = "") -> dict[str, bytes]:
        """Return the contents of the objects under `prefix`, by their key relative to it."""
        root, contents = f"{BUCKET}/{prefix}".rstrip("/"), {}
        for entry in self.filesystem.get_file_info(fs.FileSelector(root, recursive=True)):
            if entry.is_file:
                with self.filesystem.open_input_file(entry.path) as file:
                    contents[entry.path.removeprefix(f"{root}/")] = file.read()
        return contents

    def _try_write(self) -> bool:
        with suppress(OSError):
            self.filesystem.create_dir(BUCKET)
            with self.filesystem.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"ready")
            return True
        return False
