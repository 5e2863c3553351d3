"""Installs one conda-forge package into a prefix of its own."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from sandbox.tools.cache import CACHE, HOST_ENV, SandboxError, once, say


def package(name: str, version: str, *, dependencies: bool = True) -> Path:
    """Return the prefix that holds the package, installing it on first use."""

    def fill(prefix: Path) -> None:
        say(f"Installing {name} {version} from conda-forge")
        started = time.monotonic()
        # A child gets the user's real environment, and keeps rattler's threads out of the caller.
        command = [sys.executable, "-c", "from sandbox.tools.conda import _main; _main()"]
        arguments = [f"{name} =={version}", str(prefix), "all" if dependencies else "alone"]
        env = {**HOST_ENV, "HUBSPOKE_CACHE": str(CACHE)}
        if code := subprocess.run([*command, *arguments], env=env, cwd=Path(__file__).parents[2]).returncode:
            cause = (
                "the cause is above" if code > 0 else f"the installer died of signal {-code}, so try again"
            )
            raise SandboxError(f"Could not install {name} {version} from conda-forge; {cause}.")
        say(f"Installed {name} {version} in {time.monotonic() - started:.0f} s")

    return once(f"{name}-{version}", fill)


async def _install(spec: str, prefix: str, dependencies: bool) -> None:
    from rattler import Gateway, MatchSpec, Subdir, VirtualPackage, install, solve

    gateway = Gateway(cache_dir=CACHE / "conda" / "repodata")
    if dependencies:
        records = await solve(
            ["conda-forge"], [spec], gateway=gateway, virtual_packages=VirtualPackage.detect()
        )
    else:
        found = await gateway.query(["conda-forge"], [Subdir.current(), "noarch"], [spec], recursive=False)
        builds = [record for subdir in found for record in subdir if MatchSpec(spec).matches(record)]
        if not builds:
            raise SandboxError(f"conda-forge has no {spec} for {Subdir.current()}.")
        records = [max(builds, key=lambda record: record.build_number)]
    await install(
        records,
        prefix,
        cache_dir=CACHE / "conda" / "packages",
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )


def _main() -> None:
    spec, prefix, mode = sys.argv[1:]
    asyncio.run(_install(spec, prefix, mode == "all"))
    # One of rattler's threads may still call into the interpreter, and crashes it if it is shutting down.
    os._exit(0)
