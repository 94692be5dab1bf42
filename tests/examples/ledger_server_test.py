"""Loads the ledger_server example from this process, and stops it under load.

usage: ledger_server_test.py PROGRAM [REQUESTS CONNECTIONS ACCOUNTS]
"""

import asyncio
import re
import signal
import sys
import time
from collections import defaultdict

Balances = dict[int, list[int]]  # what each account's deposits of 1 were answered


class Client:
    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        self.reader, self.writer = streams

    async def ask(self, line: str) -> str:
        """The reply, or nothing if the server has closed the connection."""
        try:
            self.writer.write(f"{line}\n".encode())
            return (await self.reader.readline()).decode().strip()
        except ConnectionError:
            return ""


async def connect(port: int) -> Client:
    return Client(await asyncio.open_connection("127.0.0.1", port))


async def check_bad_requests(port: int, account: int) -> None:
    """None changes a balance or disturbs the next."""
    client = await connect(port)
    for line in ["", "7", "seven 1", "-7 1", "7 1.5", "7 1 1", "7 99999999999999999999"]:
        assert "send an account" in await client.ask(line), line
    assert await client.ask(f"{account} 5") == "5"
    assert "negative" in await client.ask(f"{account} -6")
    assert "too large" in await client.ask(f"{account} {2**63 - 1}")
    assert await client.ask(f"{account} -5") == "0"
    assert await client.ask("7" * 300) == ""


async def deposit(client: Client, number: int, accounts: int, seen: Balances) -> None:
    """Goes on until the server closes the connection."""
    while reply := await client.ask(f"{number % accounts} 1"):
        if reply.startswith("error"):  # only an overloaded machine uses up the retries
            assert "time" in reply, reply
        else:
            seen[number % accounts].append(int(reply))
        number += 7


async def main(program: str, requests: int = 1500, connections: int = 60, accounts: int = 20) -> None:
    server = await asyncio.create_subprocess_exec(program, stdout=asyncio.subprocess.PIPE)
    assert server.stdout
    try:
        port = int((await server.stdout.readline()).rsplit(b":", 1)[1])
        await check_bad_requests(port, accounts)
        idle = await connect(port)

        seen: Balances = defaultdict(list)
        clients = [await connect(port) for _ in range(connections)]
        start = time.perf_counter()
        load = asyncio.gather(*(deposit(each, n, accounts, seen) for n, each in enumerate(clients)))
        while sum(map(len, seen.values())) < requests and not load.done():
            await asyncio.wait([load], timeout=0.05)
        server.send_signal(signal.SIGTERM)
        await load
        seconds = time.perf_counter() - start
        assert await idle.reader.read() == b""
        summary = (await server.stdout.read()).decode()
        assert await server.wait() == 0
    finally:
        if server.returncode is None:
            server.kill()

    # A lost update would give two deposits the same balance.
    for balances in seen.values():
        assert sorted(balances) == list(range(1, len(balances) + 1)), balances
    total, dropped = map(int, re.findall(r"\d+", summary))
    answered = sum(map(len, seen.values()))
    assert answered >= requests and dropped > 0
    assert total == answered, f"{total} deposits were made and {answered} were answered"
    print(f"{answered} requests, {answered / seconds:.0f} a second, {dropped} calls retried")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
