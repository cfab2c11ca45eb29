"""Runs programs in another root folder, as a container engine would, on machines that have no engine."""

import shlex
from pathlib import Path

from harness import HERE, SOURCE

WORK = SOURCE / "build/check"
IMAGE_ROOT = WORK / "image"
IMAGE_CONFIG = WORK / "image.json"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def inside(root, *command, user="0:0", groups=(), capabilities=None, env=None, writable=None, readable=None,
           read_only=False):
    """The command line that does it. `writable` and `readable` map paths inside to folders outside, and this folder of
    tests is always at /tests. The mounts are private, and end with the program."""
    steps = [["mount", "--bind", root, root]]
    mounts = {"/dev": "/dev", "/proc": "/proc"} | (writable or {})
    for target, source in (mounts | {"/tests": HERE} | (readable or {})).items():
        place = Path(f"{root}{target}")
        place.mkdir(parents=True, exist_ok=True)
        steps.append(["mount", "--rbind" if target in mounts else "-obind,ro", source, place])
    if read_only:
        steps.append(["mount", "-o", "remount,bind,ro", root])

    uid, gid = user.split(":")
    privileges = ["--reuid", uid, "--regid", gid, "--groups", ",".join(map(str, [gid, *groups]))]
    if capabilities is not None:
        kept = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
        privileges += ["--no-new-privs", "--bounding-set", kept, "--inh-caps=-all"]
    variables = [f"{name}={value}" for name, value in ({"PATH": PATH} | (env or {})).items()]
    steps.append(["exec", "chroot", root, "env", "-i", *variables, "setpriv", *privileges, *command])
    return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]
