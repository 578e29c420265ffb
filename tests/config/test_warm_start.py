"""A rejected warm start names what differs."""

import shutil
from pathlib import Path

import pytest

from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.storage.manifest import read_manifest
from sweep.tuning.warm_start import load_warm_start

STORED_RUN = Path(__file__).parents[1] / "storage" / "released" / "format_2"


@pytest.mark.parametrize(
    ("overrides", "split_changes", "message"),
    [
        (["split.seed=5"], {"seed": 5}, r"but split\.seed was 0 and is now 5$"),
        (["split.time=none"], {}, r"but split\.time was \w+ and is now none"),
        (["dataset=combined"], {}, r"dataset\.name was \w+ and is now combined"),
        ([], {}, "but the table's contents have changed$"),
    ],
)
def test_the_message_names_the_setting_behind_a_changed_fingerprint(
    tmp_path, overrides, split_changes, message
):
    source_directory = shutil.copytree(STORED_RUN, tmp_path / "source")
    manifest = read_manifest(source_directory)
    run_config = build_run_config(
        [*manifest["overrides"], f"warm_start={source_directory}", *overrides]
    )
    identity = manifest["identity"] | {"data": "another fingerprint"}
    identity["split"] = identity["split"] | split_changes
    with pytest.raises(InputError, match=message):
        load_warm_start(run_config, identity)
