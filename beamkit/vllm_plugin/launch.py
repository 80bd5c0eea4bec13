"""The command line of vLLM's own server, with the plugin turned on."""

import sys
from collections.abc import Sequence

from vllm.platforms import current_platform

from beamkit.engines.vllm.setup import CPU_DEFAULTS, engine_args
from beamkit.errors import UsageError
from beamkit.vllm_plugin.compat import version


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def server_command(model: str, host: str, port: int, flags: Sequence[str]) -> list[str]:
    version.check()
    given = {flag.split("=")[0].replace("_", "-").replace("--no-", "--") for flag in flags}
    if taken := sorted(given & set(map(_flag, engine_args()))):
        raise UsageError(f"{taken[0]} is how beamkit plugs into vLLM, so it cannot be given.")
    # A flag would override what a configuration file says.
    defaults = CPU_DEFAULTS if current_platform.is_cpu() and "--config" not in given else {}
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model]
    for name, value in {"host": host, "port": port, **engine_args(), **defaults}.items():
        if _flag(name) not in given:
            command += [_flag(name)] if value is True else [_flag(name), str(value)]
    return [*command, *flags]
