"""Checks that includes run one way: each folder may include only itself and the folders that are listed for it."""
import pathlib
import re
import sys

BASE = ["libclient/base"]
SUPPORT = BASE + ["agent/core/support"]
MODEL = SUPPORT + ["agent/core/model"]
COMMIT = MODEL + ["agent/core/commit"]
SYNC = COMMIT + ["agent/core/sync"]
HISTORY = SYNC + ["agent/core/history"]
SESSIONS = HISTORY + ["agent/core/sessions"]
WIRE = BASE + ["libclient/wire"]
PROTOCOL = WIRE + ["agent/core", "agent/protocol"]

# The longest folder that holds a file decides.
ALLOWED = {
    "libclient/base": [],
    "libclient/wire": BASE,
    "libclient/src/session": WIRE + ["libclient/include"],
    "libclient/src/runtime": WIRE + ["libclient/include", "libclient/src/session"],
    "libclient": [],
    "agent/core/support": BASE,
    "agent/core/model": SUPPORT,
    "agent/core/commit": MODEL,
    "agent/core/sync": COMMIT,
    "agent/core/history": SYNC,
    "agent/core/sessions": HISTORY,
    "agent/core/keys": SESSIONS,
    "agent/core/locks": SESSIONS,
    "agent/core/watches": SESSIONS + ["agent/core/keys"],
    "agent/core/jobs": SESSIONS,
    "agent/core/nodes": SESSIONS,
    "agent/core/admin": SESSIONS,
    "agent/core": BASE,
    "agent/protocol": PROTOCOL,
    "agent/store": MODEL + ["agent/io/loop.h"],
    "agent/io": PROTOCOL,
    "agent": ["libclient"],
}
# These run in virtual time, so they must stay clear of the operating system and the database drivers.
NO_IO = ["agent/core", "agent/protocol", "libclient/src/session"]
IO_HEADERS = re.compile(r"<(uv|libpq-fe|mysql|sqlite3|unistd|poll|sys/\w+)\.h>|<(thread|fstream|iostream|spdlog/.*)>|base/clock\.h")
MOST_FILES = 22


def inside(path, folders):
    return any(path == folder or path.startswith(folder + "/") for folder in folders)


root = pathlib.Path(__file__).parent.parent
problems = []
files = [path for top in ("agent", "libclient") for path in (root / top).rglob("*") if path.suffix in (".h", ".cpp")]
for file in files:
    name = file.relative_to(root).as_posix()
    folder = max((each for each in ALLOWED if inside(name, [each])), key=len)
    for header in re.findall(r"^#include (\S+)", file.read_text(), re.MULTILINE):
        ours = inside(header.strip('"'), ["agent", "libclient", "tests"])
        if ours and not inside(header.strip('"'), ALLOWED[folder] + [folder]):
            problems.append(f"{name} may not include {header}")
        if inside(name, NO_IO) and IO_HEADERS.search(header):
            problems.append(f"{name} does no I/O, so it may not include {header}")
for folder in {file.parent for file in files}:
    if sum(file.parent == folder for file in files) > MOST_FILES:
        problems.append(f"{folder.relative_to(root)} has more than {MOST_FILES} files")
print("\n".join(problems) or f"{len(files)} files checked")
sys.exit(bool(problems))
