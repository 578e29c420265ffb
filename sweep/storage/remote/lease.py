"""The lease that lets one driver at a time write a run.

`pyarrow.fs` has no conditional write. So a driver writes a claim of its own and then lists all
claims: in a store with strong consistency, at least one of two drivers sees the other's. A claim's
name starts with an epoch, which grows with each driver. An empty claim has been released.
"""

import random
import re
import time
import uuid
from collections.abc import Mapping

from sweep.errors import InputError, RunError
from sweep.storage.remote.store import ObjectStore, ObjectVersion, log_message

METADATA_DIRECTORY = ".zoomsweep"
DRIVER_PATTERN = r"(?P<driver>\d{8}-[0-9a-f]{12})"  # the epoch, and a random token
RENEWAL_INTERVAL_SECONDS = 2.0
# Another driver takes over once it has watched a claim stay unchanged for this long, so the
# machines' clocks need not agree.
TIMEOUT_SECONDS = 15.0
_CLAIMS_DIRECTORY = f"{METADATA_DIRECTORY}/leases"
_CLAIM_PATH = re.compile(rf"{re.escape(_CLAIMS_DIRECTORY)}/{DRIVER_PATTERN}")


class LeaseLostError(RunError):
    """Another driver has taken over the run."""


class Lease:
    """One driver's claim on a run.

    Attributes:
        driver: The claim's name, which sorts after that of any earlier driver.
    """

    def __init__(self, store: ObjectStore, epoch: int) -> None:
        self._store, self.driver = store, f"{epoch:08}-{uuid.uuid4().hex[:12]}"
        self._epoch, self._renewal_time = epoch, 0.0

    def check_validity(self) -> None:
        """Renew the lease unless it is valid for a while yet. Call this before each write."""
        # Unlike the monotonic clock, this one advances while the machine is suspended.
        if not 0 <= time.time() - self._renewal_time < TIMEOUT_SECONDS / 2:
            self.renew_claim()

    def renew_claim(self) -> dict[str, ObjectVersion]:
        """Write the claim again, and return the other drivers' claims.

        Raises:
            LeaseLostError: If one of them has a later epoch.
        """
        start_time = time.time()
        self._store.write_bytes(f"{_CLAIMS_DIRECTORY}/{self.driver}", b"held\n")
        claims = _list_claims(self._store)
        if any(_get_epoch(driver) > self._epoch for driver in claims):
            self._renewal_time = 0.0
            raise LeaseLostError(
                f"out: another driver has taken over {self._store.url}, because this one did not "
                f"reach the store for {TIMEOUT_SECONDS:g} s"
            )
        self._renewal_time = start_time
        return {driver: version for driver, version in claims.items() if driver != self.driver}

    def release_claim(self) -> None:
        """Let the next driver start without waiting. The claim stays, to record the epoch."""
        self._renewal_time = 0.0
        self._store.write_bytes(f"{_CLAIMS_DIRECTORY}/{self.driver}", b"")


def acquire_lease(store: ObjectStore, dead_driver: str | None = None) -> Lease:
    """Claim the run in `store`, after waiting for the claim of a dead driver to expire.

    Args:
        store: The run's objects.
        dead_driver: A driver that is known to have ended, whose claim needs no waiting.

    Raises:
        InputError: If another driver is running.
    """
    while True:
        claims = _wait_for_expiry(store, dead_driver)
        lease = Lease(store, max(map(_get_epoch, claims), default=0) + 1)
        try:
            if lease.renew_claim() == claims:
                break
        except LeaseLostError:
            pass
        lease.release_claim()
        time.sleep(random.uniform(0, RENEWAL_INTERVAL_SECONDS))
    for driver in claims:
        store.delete_object(f"{_CLAIMS_DIRECTORY}/{driver}")
    return lease


def get_renewal_time(objects: Mapping[str, ObjectVersion]) -> float:
    """Return the Unix time at which a claim among `objects` that is held was last written, or 0."""
    return max((v.mtime_ns / 1e9 for v in _select_claims(objects).values() if v.size), default=0.0)


def _wait_for_expiry(store: ObjectStore, dead_driver: str | None) -> dict[str, ObjectVersion]:
    """Return the claims, once each is released or has expired."""

    def select_held(claims: dict[str, ObjectVersion]) -> set[tuple[str, ObjectVersion]]:
        return {(driver, v) for driver, v in claims.items() if v.size and driver != dead_driver}

    claims = _list_claims(store)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    if first_held := select_held(claims):
        log_message(f"Checking for up to {TIMEOUT_SECONDS:g} s whether {store.url} has a driver.")
    while select_held(claims) and time.monotonic() < deadline:
        time.sleep(RENEWAL_INTERVAL_SECONDS / 4)
        claims = _list_claims(store)
        if select_held(claims) - first_held:
            raise InputError(f"out: another process is already running in {store.url}")
    return claims


def _list_claims(store: ObjectStore) -> dict[str, ObjectVersion]:
    return _select_claims(store.list_directory(_CLAIMS_DIRECTORY).objects)


def _select_claims(objects: Mapping[str, ObjectVersion]) -> dict[str, ObjectVersion]:
    matches = ((_CLAIM_PATH.fullmatch(path), version) for path, version in objects.items())
    return {match["driver"]: version for match, version in matches if match}


def _get_epoch(driver: str) -> int:
    return int(driver.partition("-")[0])
