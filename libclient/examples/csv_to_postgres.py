#!/usr/bin/python3
"""Loads a directory of CSV files into a PostgreSQL table: in parallel, all or nothing, and exactly once.

On each host, with $DATABASE_URL or libpq's variables set, and the directory at the same path:

    load=./csv_to_postgres.py
    muster job work csv -j 4 --plan "$load plan" --run "$load run" --commit "$load commit" --abort "$load abort"

Then, from anywhere:

    muster job submit orders-42 --type csv --spec 'orders /data/orders' --needs-commit --wait

Each attempt at a task copies its files into a staging table of its own. The commit task moves the winners' rows into
the table, and records its verdict in the same transaction. That record is what makes a second commit do nothing.
"""

import codecs
import csv
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

# Any other failure of the commit command would cancel a job that an earlier attempt may have committed.
TRY_AGAIN = 75

try:
    import psycopg2
    from psycopg2.sql import SQL, Identifier, Literal
except ImportError:
    print("this needs psycopg2, which is in the package python3-psycopg2", file=sys.stderr)
    sys.exit(TRY_AGAIN)

Cursor = Any

SCHEMA = "csv_load"
# A task is worth starting a process for, and a job has few enough staging tables for one transaction to lock.
SMALLEST_TASK_BYTES = 8 << 20
MOST_TASKS = 256
MOST_LISTING_BYTES = 50_000  # A task's text is limited to 64 KiB.


def job() -> str:
    return os.environ["MUSTER_JOB_ID"]


def staging_table(task: str, attempt: str) -> Any:
    return Identifier(SCHEMA, f"staged_{job()}_{task}_{attempt}")


def column_list(columns: list[str]) -> Any:
    return SQL(", ").join(map(Identifier, columns))


def columns_of(db: Cursor, table: Any) -> list[str]:
    db.execute(SQL("SELECT * FROM {} LIMIT 0").format(table))
    return [column.name for column in db.description]


def find_table(db: Cursor, name: str) -> Any:
    """PostgreSQL reads the name and quotes it, so it is never taken for SQL."""
    db.execute("SELECT %s::regclass::text", [name])
    return SQL(db.fetchone()[0])


def read_spec() -> tuple[str, Path]:
    table, _, directory = sys.stdin.read().strip().partition(" ")
    if not directory:
        raise ValueError("the spec must be a table and a directory, such as 'orders /data/orders'")
    return table, Path(directory.strip())


# ---- Reading files ----


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if utf16 else "utf-8-sig", newline="")


def read_header(path: Path, columns: list[str]) -> tuple[str, list[str]]:
    """Gives the file's separator, and the columns that its first line names."""
    try:
        with open_text(path) as file:
            line = file.readline(1 << 16).rstrip("\r\n")
    except UnicodeError as error:
        raise ValueError(f"{path}: save it as UTF-8 ({error})") from error
    by_lower_case = {column.lower(): column for column in columns}
    for separator in ",;\t|":
        cells = next(csv.reader([line], delimiter=separator))
        names = [cell.strip() for cell in cells]
        named = [name if name in columns else by_lower_case.get(name.lower(), "") for name in names]
        if not named or not all(named):
            continue
        if any(cell.startswith(" ") for cell in cells[1:]):
            raise ValueError(f"{path}:1: remove the space after each {separator!r}, which would be loaded as text")
        return separator, named
    raise ValueError(f"{path}:1: {line[:200]!r} must be a header of the table's columns: {', '.join(columns)}")


def tidy_lines(file: TextIO, separator: str, cells: int) -> Iterator[str]:
    """COPY takes only one kind of line ending, and no blank line. This keeps line numbers and quoted text."""
    # COPY would also drop a quote in the middle of a cell, and join all the lines up to the next one.
    cell = f'(?:"[^"]*(?:""[^"]*)*"|[^"{separator}]*)'
    whole_cells = re.compile(f"{cell}(?:[{separator}]{cell})*")
    quoted = False
    for number, line in enumerate(file, 1):
        continues = quoted
        row = line.rstrip("\r\n")
        if '"' in row:
            quoted ^= row.count('"') % 2 == 1
            if not whole_cells.fullmatch('"' * continues + row + '"' * quoted):
                raise ValueError(f"line {number} has a quote inside a cell; double it, and put the cell in quotes")
        if quoted:
            yield line
            continue
        if not continues and line.isspace():
            row = separator * (cells - 1)
        elif not continues and row == "\\.":
            row = f'"{row}"'  # COPY would take it for the end of the file.
        yield row + "\n"


def copy_file(db: Cursor, path: Path, table: Any, columns: list[str]) -> None:
    separator, named = read_header(path, columns)
    # Empty rows are skipped.
    statement = SQL("COPY {0} ({1}) FROM STDIN (FORMAT csv, HEADER, FREEZE, DELIMITER {2}) WHERE NOT ROW({1}) IS NULL")
    try:
        with open_text(path) as file:
            lines = tidy_lines(file, separator, len(named))
            source = SimpleNamespace(read=lambda _size: "".join(islice(lines, 1000)))
            db.copy_expert(statement.format(table, column_list(named), Literal(separator)), source)
    except psycopg2.Error as error:
        raise ValueError(f"{path}: {error}") from error


# ---- The verdict ----


def hold_off_verdict(db: Cursor) -> None:
    db.execute("SELECT pg_advisory_xact_lock_shared(%s)", [int(job(), 16)])


def take_over(db: Cursor) -> None:
    """Ends the job's other attempts, which may be frozen, and keeps new ones out until this transaction ends."""
    db.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()
           AND application_name = current_setting('application_name') AND usename = session_user"""
    )
    db.execute("SELECT pg_advisory_xact_lock(%s)", [int(job(), 16)])


def find_verdict(db: Cursor) -> tuple[int, str] | None:
    """Gives the number of rows that were loaded, and the error, which is empty if the job committed."""
    db.execute(f"SELECT loaded_rows, error FROM {SCHEMA}.verdict WHERE job = %s", [job()])
    verdict: tuple[int, str] | None = db.fetchone()
    return verdict


def conclude(db: Cursor, rows: int, error: str) -> None:
    """Records the verdict unless there is one, drops every attempt's staging table, and commits."""
    db.execute(
        f"INSERT INTO {SCHEMA}.verdict VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING",
        [job(), os.environ["MUSTER_JOB"], rows, error],
    )
    db.execute(
        "SELECT tablename FROM pg_tables WHERE schemaname = %s AND starts_with(tablename, %s)",
        [SCHEMA, f"staged_{job()}_"],
    )
    for (name,) in db.fetchall():
        db.execute(SQL("DROP TABLE {}").format(Identifier(SCHEMA, name)))
    db.connection.commit()


# ---- The four commands ----


def plan(db: Cursor) -> None:
    table, directory = read_spec()
    paths = sorted(path for path in directory.iterdir() if path.suffix.lower() == ".csv" and path.name[0] != ".")
    if not paths:
        raise ValueError(f"{directory} has no .csv file")
    known = columns_of(db, find_table(db, table))
    columns = read_header(paths[0], known)[1]
    sizes = {path: path.stat().st_size for path in paths}
    task_bytes = max(SMALLEST_TASK_BYTES, sum(sizes.values()) // MOST_TASKS)

    files: dict[str, int] = {}
    size = listing_size = 0
    for path in paths:
        if sorted(read_header(path, known)[1]) != sorted(columns):
            raise ValueError(f"{path} and {paths[0]} have different columns")
        files[path.name] = sizes[path]
        size += sizes[path]
        listing_size += len(json.dumps({path.name: sizes[path]}))
        if size >= task_bytes or listing_size >= MOST_LISTING_BYTES or path == paths[-1]:
            print(json.dumps({"files": files, "directory": str(directory), "table": table, "columns": columns}))
            files, size, listing_size = {}, 0, 0


def run(db: Cursor) -> None:
    task = json.load(sys.stdin)
    hold_off_verdict(db)
    if find_verdict(db):
        return  # This attempt is late, and nobody would drop its table.
    staging = staging_table(os.environ["MUSTER_TASK"], os.environ["MUSTER_ATTEMPT"])
    statement = SQL("CREATE TABLE {} WITH (autovacuum_enabled = off) AS SELECT {} FROM {} WITH NO DATA")
    db.execute(statement.format(staging, column_list(task["columns"]), find_table(db, task["table"])))
    for name, size in task["files"].items():
        path = Path(task["directory"], name)
        copy_file(db, path, staging, task["columns"])
        if path.stat().st_size != size:
            raise ValueError(f"{path} has changed since the job was planned")
    db.connection.commit()


def insert_winners(db: Cursor) -> tuple[int, str]:
    table, _ = read_spec()
    winners = [staging_table(*line.split()) for line in Path(os.environ["MUSTER_WINNERS"]).read_text().splitlines()]
    db.execute("SAVEPOINT before_rows")
    try:
        db.execute(
            SQL("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE {}").format(
                find_table(db, table),
                column_list(columns_of(db, winners[0])),
                SQL(" UNION ALL ").join(SQL("TABLE {}").format(winner) for winner in winners),
            )
        )
        rows = db.rowcount
        # A deferred constraint would otherwise fail at the commit, too late for the failure to be recorded.
        db.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return rows, ""
    except psycopg2.extensions.TransactionRollbackError:
        raise  # A deadlock is worth another attempt.
    except psycopg2.Error as error:
        db.execute("ROLLBACK TO before_rows")
        return 0, str(error).strip()


def commit(db: Cursor) -> None:
    take_over(db)
    rows, error = find_verdict(db) or insert_winners(db)
    conclude(db, rows, error)
    if error:
        sys.exit(error)
    # This is not buffered. A flush that failed at exit would give a status that cancels the committed job.
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{os.environ['MUSTER_JOB']}: {rows} rows loaded\n".encode())


def abort(db: Cursor) -> None:
    take_over(db)
    conclude(db, 0, "the job was cancelled")


def connect() -> Cursor:
    url = os.environ.get("DATABASE_URL", "")
    try:
        psycopg2.extensions.parse_dsn(url)
    except psycopg2.Error:
        # libpq's own message quotes the password, and a task's error is stored with the job.
        raise ValueError("$DATABASE_URL must be postgres://USER:PASSWORD@HOST/NAME, percent-encoded") from None
    connection = psycopg2.connect(url, application_name=f"csv_load {job()}", client_encoding="utf8")
    # The verdict is read after waiting for a lock, so it must not come from an earlier snapshot.
    connection.isolation_level = "READ COMMITTED"
    db = connection.cursor()
    db.execute("SET datestyle = 'ISO, YMD'")  # Then 01/02/2030 is refused, and not guessed at.
    db.execute(f"SELECT to_regnamespace('{SCHEMA}'), to_regclass('{SCHEMA}.verdict')")
    has_schema, has_table = db.fetchone()
    if not has_schema:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
    if not has_table:
        db.execute(
            f"""CREATE TABLE {SCHEMA}.verdict (job text PRIMARY KEY, label text NOT NULL, loaded_rows bigint NOT NULL,
                error text NOT NULL, decided_at timestamptz NOT NULL DEFAULT now())"""
        )
    connection.commit()
    return db


def main() -> None:
    commands = {"plan": plan, "run": run, "commit": commit, "abort": abort}
    if len(sys.argv) != 2 or sys.argv[1] not in commands or "MUSTER_JOB_ID" not in os.environ:
        print(__doc__, file=sys.stderr)
        sys.exit(TRY_AGAIN)
    try:
        commands[sys.argv[1]](connect())
    except Exception as error:
        print(str(error).strip(), file=sys.stderr)
        sys.exit(TRY_AGAIN)


if __name__ == "__main__":
    main()
