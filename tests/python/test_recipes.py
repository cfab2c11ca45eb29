"""The recipes of docs/python.md. tests/fence runs the one that needs PostgreSQL."""

import collections
import http.client
import re
import sys
from pathlib import Path

import pytest
from support import eventually

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "libclient/python/recipes"


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.py")), ids=lambda path: path.name)
def test_the_page_prints_each_recipe_and_it_fits_a_screen(recipe):
    assert f"```python\n{recipe.read_text()}```" in (ROOT / "docs/python.md").read_text()
    assert len(recipe.read_text().splitlines()) <= 45


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_other_examples_run(page, script):
    recipes = [path.read_text() for path in RECIPES.glob("*.py")]
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    examples = [block for block in blocks if block not in recipes]
    process = script("\n".join(examples))
    assert examples and process.wait(60) == 0, process.stdout.read()


def test_the_pages_test_passes(muster_agent, muster_client):
    defined = {}
    exec(re.search(r"def test_.*?(?=```)", (ROOT / "docs/python.md").read_text(), re.S)[0], defined)
    defined["test_a_restart_loses_nothing"](muster_agent, muster_client)
    assert muster_client.get("/a").text == "1"


def test_every_worker_of_a_web_service_sees_peers_come_and_go(spawn, client):
    def start():
        return spawn(sys.executable, *"-m gunicorn --preload --workers 2 --bind 127.0.0.1:0".split(),
                     *"--config python:web_service web_service:app".split(), cwd=RECIPES)

    def registered(count):
        assert eventually(lambda: len(client.list("/services/web")) == count)
        return {entry.text for entry in client.list("/services/web")}

    def peers_known_to(url):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        connection.request("GET", "/")
        with connection.getresponse() as response:
            return set(response.read().decode().split())

    def all_workers_know(url, peers):
        return eventually(lambda: all(peers_known_to(url) == peers for _ in range(20)))

    start()
    (first,) = registered(1)
    assert all_workers_know(first, {first})
    second = start()
    assert all_workers_know(first, registered(2))
    second.terminate()
    assert all_workers_know(first, {first})


def test_shards_are_spread_evenly_over_workers_that_come_and_go(spawn, client):
    def spread_over(*names):
        def settled():
            places = client.locks("/shards/locks")
            counts = collections.Counter(place.author.pid for place in places if place.held)
            alive = {workers[name].pid for name in names}
            even = counts.keys() == alive and max(counts.values()) - min(counts.values()) <= 1
            return even and len(places) == counts.total() == 64 and {place.key: place.author.pid for place in places}

        owners = eventually(settled)
        assert owners, client.locks("/shards/locks")
        return owners

    workers = {name: spawn(sys.executable, RECIPES / "shards.py", name) for name in "abc"}
    before = spread_over("a", "b", "c")
    workers["d"] = spawn(sys.executable, RECIPES / "shards.py", "d")
    after = spread_over("a", "b", "c", "d")
    assert sum(before[shard] != after[shard] for shard in before) < 32
    workers["a"].kill()
    spread_over("b", "c", "d")
    evicted = client.get("/shards/workers/b").session
    client.evict(evicted)
    assert eventually(lambda: all(place.session != evicted for place in client.locks("/shards/locks")))
    spread_over("b", "c", "d")


def test_a_rate_limit_holds_across_processes_and_ends_with_its_window(spawn, client):
    def allowed(user, limit, window, count=1):
        requests = [spawn(sys.executable, RECIPES / "rate_limiter.py", user, limit, window) for _ in range(count)]
        outputs = [request.stdout.read() for request in requests]
        assert all(not output or output.startswith("too many requests") for output in outputs), outputs
        return outputs.count("")

    assert allowed("ann", "3", "3600", count=5) == 3
    assert allowed("..", "1", "0.2") == 1
    assert eventually(lambda: client.children("/limits") == ["user=ann"])
    assert allowed("..", "1", "0.2") == 1
