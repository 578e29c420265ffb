import threading
from concurrent.futures import ThreadPoolExecutor

from sweep.training.caching import locked_cached_property


def test_instances_compute_concurrently_and_once_each():
    barrier, computed = threading.Barrier(2), []

    class Profile:
        @locked_cached_property
        def value(self):
            barrier.wait(timeout=30)  # breaks unless both instances are computing
            computed.append(self)
            return id(self)

    profiles = [Profile(), Profile()] * 3
    with ThreadPoolExecutor(len(profiles)) as threads:
        assert list(threads.map(lambda profile: profile.value, profiles)) == list(map(id, profiles))
    assert len(computed) == 2
