"""Allows each user so many requests in a window, across all hosts. Usage: rate_limiter.py USER LIMIT SECONDS"""

import sys
from urllib.parse import quote

import muster


def retry_after(client: muster.Client, user: str, limit: int, window: float) -> float:
    """Counts a request. It gives 0 if that is allowed, and otherwise the seconds until the window ends."""
    # The first request makes the key and starts its TTL. The key's expiry ends the window.
    count = client.add(f"/limits/user={quote(user, safe='')}", ttl=window)
    return 0 if count.number <= limit else count.expires_in or window


if __name__ == "__main__":
    with muster.connect() as client:
        if wait := retry_after(client, sys.argv[1], int(sys.argv[2]), float(sys.argv[3])):
            sys.exit(f"too many requests; try again in {wait:.1f} s")
