"""Has CMake build the extension, with libmuster inside it, from the rest of the repository."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parents[2]
NEEDS = "g++ 12 or later, cmake, make, python3-dev, libmsgpack-cxx-dev and libutfcpp-dev"


def version() -> str:
    project = ROOT / "CMakeLists.txt"
    found = re.search(r"project\(muster VERSION ([\d.]+)", project.read_text()) if project.exists() else None
    if found is None:
        sys.exit("This folder builds only inside Muster's repository. Install from a wheel, a git URL or a clone.")
    return found[1]


class BuildWithCMake(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        settings = ["-DMUSTER_LIBRARY_ONLY=ON", "-DMUSTER_PYTHON_PACKAGE=ON", f"-DMUSTER_PYTHON={sys.executable}"]
        with tempfile.TemporaryDirectory() as build:
            try:
                subprocess.run(["cmake", "-S", ROOT, "-B", build, *settings], check=True)
                subprocess.run(["cmake", "--build", build, "-t", "muster_python", f"-j{os.cpu_count()}"], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                sys.exit(f"{error}\nBuilding muster needs {NEEDS}, as Debian names them.")
            shutil.copy(Path(build, "python/muster/_native.abi3.so"), target)


setup(
    version=version(),
    ext_modules=[Extension("muster._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithCMake},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
