#!/usr/bin/env python3
"""Compiles each source file and header by itself, with warnings as errors.

The usual builds join many files into one unit, which hides a missing #include. This check only parses, which is much
quicker than a build. Where many files include the same header, they share a precompiled copy of it. The
compiler is Clang, which can instantiate that header's templates once for them all. `./dev check-files [PATH...]` runs it.

Usage: compile_each.py BUILD_DIRECTORY [PATH...]
"""

import collections
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
FEWEST_SHARING = 4


def read_commands(build):
    """Gives the compiler and its flags for each source file of the build."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        commands[Path(entry["file"]).resolve()] = words[:words.index("-o")]
    return commands


def checked_header(file, commands):
    """A source file that includes its own header before anything else checks that header too."""
    found = re.search(r'^#include ["<](.*)[">]', file.read_text(), re.M)
    return SOURCE / found[1] if file in commands and found and SOURCE / found[1] == file.with_suffix(".h") else None


@functools.cache
def includes_of(file):
    """Gives all that a file includes: the project's headers as paths, with what they include, and others by name."""
    found = set()
    for name in re.findall(r'^#include ["<](.*)[">]', file.read_text(), re.M):
        found |= {SOURCE / name, *includes_of(SOURCE / name)} if (SOURCE / name).is_file() else {name}
    return frozenset(found)


def shared_headers(files, commands):
    """Chooses the header to precompile for each file, if there is one that others with its flags can share.

    The file includes that header anyway, so it hides no missing #include. If the file is to check its own header too,
    the choice is among those which that one includes.
    """
    def candidates(file):
        top = checked_header(file, commands) or file
        return {(header, tuple(command_for(file, commands))) for header in includes_of(top) if isinstance(header, Path)}

    chosen = {}
    left = {file: candidates(file) for file in files if file.suffix != ".c"}
    while True:
        users = collections.Counter(candidate for each in left.values() for candidate in each)
        best = max((each for each in users if users[each] >= FEWEST_SHARING),
                   key=lambda each: (users[each] * len(includes_of(each[0])) ** 3, each), default=None)
        if best is None:
            return chosen
        for file in [file for file in left if best in left[file]]:
            chosen[file] = best
            del left[file]


def precompile(shared, directory):
    """Gives the flags that use it. If it does not compile, the compiler reads the header itself, and says why."""
    header, command = shared
    wrapper = Path(tempfile.mkdtemp(dir=directory)) / "shared.h"
    wrapper.write_text(f'#include "{header}"\n')
    subprocess.run([*command, "-fpch-instantiate-templates", "-x", "c++-header", wrapper, "-o", f"{wrapper}.pch"],
                   capture_output=True)
    return ["-include", wrapper]


def command_for(file, commands):
    """A file that the build does not compile, such as a header, takes the flags of the nearest one that it does."""
    if file in commands:
        return commands[file]
    suffix = ".c" if file.suffix == ".c" else ".cpp"
    nearest = max((each for each in commands if each.suffix == suffix),
                  key=lambda each: (len(Path(os.path.commonpath([each, file])).parts), -len(each.parts)))
    # The public headers are included as <muster.h>, and only the fuzz preset names a target for the fuzzers' main file.
    return [*commands[nearest], f"-I{SOURCE}/libclient/include", "-DMUSTER_FUZZ_TARGET=agent_target"]


def compile_alone(file, commands, build, flags):
    """Gives the compiler's complaints."""
    command = [*command_for(file, commands), *flags, "-fsyntax-only", "-Werror", "-ferror-limit=5"]
    command += ["-Wno-deprecated-declarations"]  # Clang warns of what GCC 12's own std::stable_sort calls.
    if file.suffix == ".c":
        command += ["-Wno-unused-parameter"]  # C99 cannot leave a callback's parameter unnamed.
    if file.suffix in (".h", ".hpp"):
        command += ["-include", file, build / "empty.cpp"]
    else:
        command += [file]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    return f"{file.relative_to(SOURCE)} does not compile by itself:\n{result.stderr}" if result.returncode else ""


def main(build, paths):
    commands = read_commands(build)
    (build / "empty.cpp").touch()
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths],
                                     cwd=SOURCE, text=True).split("\0")
    files = [SOURCE / name for name in listed if name.endswith((".c", ".cpp", ".h", ".hpp")) and (SOURCE / name).exists()]
    if not files:
        sys.exit(f"there is no C or C++ file in {' '.join(paths)}")

    covered = {checked_header(file, commands) for file in files}
    # These are parts of muster.h and muster.hpp, and refuse to be included by themselves.
    covered |= set(SOURCE.glob("libclient/include/muster_*"))
    # The benchmark's clients for other systems need libraries that only `./dev bench` installs. It compiles them singly.
    files = [file for file in files if file not in covered and not file.is_relative_to(SOURCE / "tests/bench/peers")]
    failures = []
    shared = shared_headers(files, commands)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool, tempfile.TemporaryDirectory(dir=build) as directory:
        headers = set(shared.values())
        flags = dict(zip(headers, pool.map(lambda header: precompile(header, directory), headers)))
        results = pool.map(lambda file: compile_alone(file, commands, build, flags.get(shared.get(file), [])), files)
        for failure in filter(None, results):
            print(failure, flush=True)
            failures.append(failure)
    print(f"{len(files)} files checked, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
