"""`./dev lint` checks this with mypy --strict, which also reports an `ignore` that is not needed. It is never run."""

import muster


def blocking(client: muster.Client) -> list[muster.Entry | None]:
    client.put("/a", 1)  # type: ignore[arg-type]
    client.lock("/l", patience=1)  # type: ignore[call-arg]
    client.get("/a").value  # type: ignore[union-attr]
    with client.lock("/l", wait=1) as held, client.watch("/") as events:
        held.acquire("soon")  # type: ignore[arg-type]
        next(events).no_such_field  # type: ignore[attr-defined]
        return [client.get("/a"), events.next(1).entry, client.mirror("/").get("/a")]


async def with_asyncio(client: muster.AsyncClient) -> list[muster.Entry | None]:
    client.put("/a", "")  # type: ignore[unused-coroutine]
    with client.lock("/l"):  # type: ignore[attr-defined]
        pass
    async with client.watch("/") as events:
        return [await client.get("/a"), (await events.next()).entry, (await client.mirror("/")).get("/a")]
