"""Convert the manifests and journal records of formats 1 and 2 to the current format."""

from typing import Any

from sweep.storage import files
from sweep.storage.identity import compute_digest

# These settings were part of a run's identity, and may now change when it is resumed.
_REMOVED_IDENTITY_KEYS = {"search": ("round_size",), "model": ("asha", "asha_grace", "asha_factor")}


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest of any released format as one of the current format."""
    if manifest["format"] == files.FORMAT:
        return manifest
    identity = dict(manifest["identity"])
    for section, keys in _REMOVED_IDENTITY_KEYS.items():
        if section in identity:
            identity[section] = {k: v for k, v in identity[section].items() if k not in keys}
    implicit_overrides = _find_changed_defaults(manifest)
    overrides = manifest["overrides"]
    return manifest | {
        "format": files.FORMAT,
        "id": compute_digest(manifest["identity"]),
        "identity": identity,
        "split_format": manifest.get("split_format", 1),
        "implicit_overrides": implicit_overrides,
        "overrides": [override for override in implicit_overrides if override not in overrides]
        + overrides,
    }


def migrate_record(record: dict[str, Any], round_count: int) -> dict[str, Any]:
    """Return a journal record in the current format. A resumed journal mixes formats.

    Args:
        record: One line of a journal.
        round_count: The number of rounds before that line.
    """
    match record["kind"]:
        case "round":
            return record | {"kind": "proposed", "round": round_count, "phase": record["leg"]}
        case "results":
            return record | {"kind": "completed"}
    return record


def _find_changed_defaults(manifest: dict[str, Any]) -> list[str]:
    """Return the overrides that select the groups which the run used, but are no longer default."""
    if manifest["task"] == "custom":
        # A function on the command line had the survey as its default search.
        is_survey = manifest["identity"].get("search", {}).get("name") == "survey"
        return ["search=survey"] if is_survey else []
    # In format 1, every table had the paper's space as its default.
    overrides = [override.lstrip("+") for override in manifest["overrides"]]
    spaces = {override for override in overrides if override.startswith("space=")}
    return ["space=paper"] if manifest["format"] == 1 and spaces <= {"space=paper"} else []
