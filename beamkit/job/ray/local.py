"""A Ray of this job's own, which talks to nothing outside this machine.

This module, and no other, touches Ray's private parts, and pyproject.toml caps Ray's version. Even
with its dashboard and usage statistics off, Ray starts their server, which asks cloud providers'
metadata addresses where it runs. No public setting prevents that.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

from beamkit.errors import import_extra

# Ray reads some of these when it is imported.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray use loopback
    "RAY_worker_niceness": "0",  # as for one process; Ray would let any other program starve them
    "RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal"),
}
# Rows and results pass through in small pieces; Ray would set aside a third of the memory.
_OBJECT_STORE_BYTES = 256 * 2**20


@contextlib.contextmanager
def local_ray(cpus: int) -> Iterator[Any]:
    with mock.patch.dict(os.environ, ENVIRONMENT), contextlib.ExitStack() as stack:
        ray = import_extra("ray", "ray")
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.callback(ray.shutdown)
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
        yield ray
