"""Ask a cluster's autoscaler for workers, for exactly as long as the driver lives.

Ray's `request_resources` is one value for the whole cluster, and outlives whoever set it. So a run
writes its bundles in the name of a claim: a tiny placement group, which Ray removes however the
driver ends. An actor that outlives the driver keeps the request at the sum of all runs' claims.
The claim cannot simply hold the GPUs, because Tune makes placement groups of its own for them.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray.autoscaler.sdk import request_resources

from sweep.backends.ray_internals import HEAD_NODE_RESOURCE

Bundles = list[dict[str, float]]

_PREFIX = "zoomsweep-claim "
_HEAD_NODE_BUNDLE = {HEAD_NODE_RESOURCE: 0.001}
_UPDATE_SECONDS = 2.0


@contextmanager
def request_resources_for_run(bundles: Bundles) -> Iterator[None]:
    name = _PREFIX + json.dumps({"id": uuid.uuid4().hex, "bundles": bundles})
    claim = ray.util.placement_group([_HEAD_NODE_BUNDLE], name=name)
    try:
        options = {"num_cpus": 0, "resources": _HEAD_NODE_BUNDLE, "max_restarts": -1}
        ray.remote(_RequestUpdater).options(lifetime="detached", **options).remote(name)
        yield
    finally:
        ray.util.remove_placement_group(claim)


def list_resource_requests() -> dict[str, Bundles]:
    """Return the bundles that each live run requests, by the name of its claim."""
    return {
        group["name"]: json.loads(group["name"].removeprefix(_PREFIX))["bundles"]
        for group in ray.util.placement_group_table().values()
        if group["name"].startswith(_PREFIX) and group["state"] != "REMOVED"
    }


class _RequestUpdater:
    """Each run has one, which ends once that run's claim is gone from the request."""

    def __init__(self, claim: str) -> None:
        actor = ray.get_runtime_context().current_actor
        threading.Thread(target=self._sync_requests, args=(claim, actor), daemon=True).start()

    def _sync_requests(self, claim: str, actor: ray.actor.ActorHandle) -> None:
        finished = False
        try:
            while not finished:
                requests = list_resource_requests()
                request_resources(
                    bundles=[bundle for bundles in requests.values() for bundle in bundles]
                )
                time.sleep(_UPDATE_SECONDS)
                # If another run ended meanwhile, this request may have overwritten its last one.
                finished = claim not in requests and list_resource_requests() == requests
        finally:
            ray.kill(actor, no_restart=finished)
