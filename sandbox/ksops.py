"""A stand-in for KSOPS 4.5.1, as a program: its `install`, and its generator for `files`, by real sops.

As upstream's, the generator reads a ResourceList from standard input, takes each item as a manifest of
files relative to the working directory, and prints a ResourceList of what they decrypt to.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import yaml


def install(directory: str) -> None:
    program = Path(directory, "ksops")
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", __file__])} "$@"\n')
    program.chmod(0o755)


def generate() -> None:
    resources = yaml.safe_load(sys.stdin)
    items = []
    for manifest in resources["items"]:
        if "files" not in manifest:
            sys.exit("missing the required 'files' or 'secretFrom' key in the ksops manifests")
        for file in manifest["files"]:
            result = subprocess.run(["sops", "decrypt", file], stdout=subprocess.PIPE, check=False)
            if result.returncode:
                sys.exit(f'error decrypting file "{file}" from manifest.Files')
            items += [document for document in yaml.safe_load_all(result.stdout) if document]
    yaml.safe_dump({**resources, "items": items}, sys.stdout)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            generate()
        case ["install", target]:
            install(target)
        case _:
            sys.exit("usage: ksops install <dest-dir>, or a ResourceList on standard input")
