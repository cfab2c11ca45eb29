"""Runs on many hosts, and writes to PostgreSQL from one at a time. Usage: leader.py NAME DATABASE_URL"""

import sys
import time
from contextlib import closing

import psycopg2

import muster

ELECTION = "/leaders/billing"
name, url = sys.argv[1:]


def lead(held: muster.Lock) -> None:
    with closing(psycopg2.connect(url)) as database:
        while held.held:
            with database, database.cursor() as transaction:
                # If this process freezes here, and another takes over, the database refuses what follows.
                transaction.execute("SELECT muster_fence(%s, %s)", (ELECTION, held.token))
                transaction.execute("INSERT INTO invoice (sent_by) VALUES (%s)", (name,))
            held.wait_lost(timeout=0.1)


with muster.connect() as client:
    while True:
        try:
            with client.lock(ELECTION, name) as held:
                print("leading", flush=True)
                lead(held)
        except (muster.LockLost, psycopg2.Error) as error:
            print(f"no longer leading: {error}", flush=True)
            time.sleep(1)
