"""Runs clang-tidy on each source that has changed since it last passed. Those that are compiled as one are checked so.

python tidy.py BUILD_FOLDER CACHE_FOLDER FILE ...
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

TIDY = "clang-tidy-22"
ROOT = Path.cwd()
# For sources that the build does not compile, because they stand for a user's.
USER_FLAGS = ["-std=c++20", f"-I{ROOT / 'include'}"]
# The Python module is built by pip.
BINDING_FLAGS = [*USER_FLAGS, f"-isystem{nanobind.include_dir()}", f"-isystem{sysconfig.get_path('include')}"]


def read_flags(build: Path) -> dict[Path, list[str]]:
    """The flags of each source that affect how it parses."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        kept = [word for word in words if word.startswith(("-D", "-I", "-std=", "-fopenmp"))]
        system = [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
        flags[Path(entry["file"]).resolve()] = kept + system
    return flags


def members_of(unit: Path) -> list[Path]:
    """The sources of a file that the build has written to compile them as one, or else the source itself."""
    if unit.suffix != ".cxx":
        return [unit]
    return [(unit.parent / name).resolve() for name in re.findall(r'#include "(.*)"', unit.read_text())]


def fingerprint(source: Path, flags: list[str], version: bytes) -> str:
    """Covers the checks, the flags, and the content of every file that the source includes."""
    rule = subprocess.check_output(["c++", "-M", *flags, str(source)], text=True)
    included = shlex.split(rule.replace("\\\n", " "))[1:]
    digest = hashlib.sha256(version + " ".join(flags).replace(str(ROOT), "").encode())
    for path in map(Path, included):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def main() -> int:
    build, cache, *files = map(Path, sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    known_flags = read_flags(build)
    version = subprocess.check_output([TIDY, "--version"])

    def passes(source: Path) -> bool:
        flags = known_flags.get(source, BINDING_FLAGS if source.is_relative_to(ROOT / "python") else USER_FLAGS)
        configuration = subprocess.check_output([TIDY, "--dump-config", members_of(source)[0], "--"], text=True)
        configuration = re.sub(r".*HungarianPrefix.*\n", "", configuration)  # it dumps these, and then rejects one
        stamp = cache / fingerprint(source, flags, version + configuration.encode())
        if stamp.exists():
            return True
        command = [TIDY, "--quiet", f"--config={configuration}", str(source), "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    units = {member: unit for unit in known_flags for member in members_of(unit)}
    sources = sorted({units.get(file, file) for file in map(Path.resolve, files) if file.suffix == ".cpp"})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, sources)).count(False)
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} units are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
