#!/usr/bin/env python3
"""Compiles each source file and header by itself, with warnings as errors.

The usual builds join many files into one unit, which hides a missing #include. This check only parses, which is much
quicker than a build. `./dev check-files [PATH...]` runs it.

Usage: compile_each.py BUILD_DIRECTORY [PATH...]
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
LAUNCHER = ["ccache"] if shutil.which("ccache") else []


def read_commands(build):
    """Gives the compiler and its flags for each source file of the build."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        commands[Path(entry["file"]).resolve()] = words[:words.index("-o")]
    return commands


def first_include(source):
    found = re.search(r'^#include ["<](.*)[">]', source.read_text(), re.M)
    return found and SOURCE / found[1]


def command_for(file, commands):
    """A file that the build does not compile, such as a header, takes the flags of the nearest one that it does."""
    if file in commands:
        return commands[file]
    suffix = ".c" if file.suffix == ".c" else ".cpp"
    nearest = max((each for each in commands if each.suffix == suffix),
                  key=lambda each: (len(Path(os.path.commonpath([each, file])).parts), -len(each.parts)))
    # The public headers are included as <muster.h>, and only the fuzz preset names a target for the fuzzers' main file.
    return [*commands[nearest], f"-I{SOURCE}/libclient/include", "-DMUSTER_FUZZ_TARGET=agent_target"]


def compile_alone(file, commands, build):
    """Gives the compiler's complaints."""
    command = [*command_for(file, commands), "-fsyntax-only", "-Werror", "-fmax-errors=5"]
    if file.suffix == ".c":
        command += ["-Wno-unused-parameter"]  # C99 cannot leave a callback's parameter unnamed.
    if file.suffix in (".h", ".hpp"):
        command += ["-include", file, "-c", build / "empty.cpp"]
    else:
        command += ["-c", file]
    result = subprocess.run([*LAUNCHER, *command], cwd=build, capture_output=True, text=True)
    return f"{file.relative_to(SOURCE)} does not compile by itself:\n{result.stderr}" if result.returncode else ""


def main(build, paths):
    commands = read_commands(build)
    (build / "empty.cpp").touch()
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths],
                                     cwd=SOURCE, text=True).split("\0")
    files = [SOURCE / name for name in listed if name.endswith((".c", ".cpp", ".h", ".hpp")) and (SOURCE / name).exists()]
    if not files:
        sys.exit(f"there is no C or C++ file in {' '.join(paths)}")

    # A header that a source file includes before anything else is checked along with that file.
    covered = {first_include(file) for file in files if file in commands}
    # These are parts of muster.h and muster.hpp, and refuse to be included by themselves.
    covered |= set(SOURCE.glob("libclient/include/muster_*"))
    # The benchmark's clients for other systems need libraries that only `./dev bench` installs. It compiles them singly.
    files = [file for file in files if file not in covered and not file.is_relative_to(SOURCE / "tests/bench/peers")]
    failures = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for failure in filter(None, pool.map(lambda file: compile_alone(file, commands, build), files)):
            print(failure, flush=True)
            failures.append(failure)
    print(f"{len(files)} files checked, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
