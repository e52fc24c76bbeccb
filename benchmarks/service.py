"""What `kinsift serve` adds to the library's time for a file, and how it holds 32 clients on loopback.

python benchmarks/service.py MODEL FOLDER [--seconds 300]
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import psutil

from kinsift.analysis.service import Service
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File

CLIENTS = 32


def post(connection, data):
    connection.request("POST", "/classify", data)
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


def milliseconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - start)


def overhead(model, port, files):
    """Each file goes to the warm library and to the service in turn."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with closing(Service(model, ReadOptions())) as library:
        pairs = [
            (milliseconds(library.classify, File("upload", data, len(data))), milliseconds(post, connection, data))
            for data in files * 3
        ][len(files) :]
    added = [served - direct for direct, served in pairs]
    print(f"library: median {statistics.median(direct for direct, _ in pairs):.1f} ms a file")
    print(f"the service adds: median {statistics.median(added):.1f} ms, mean {statistics.mean(added):.1f} ms")


def load(server, port, files, seconds):
    expected = [post(http.client.HTTPConnection("127.0.0.1", port), data) for data in files]
    deadline = time.monotonic() + seconds

    def client(number):
        connection, outcomes = http.client.HTTPConnection("127.0.0.1", port, timeout=120), Counter()
        for data, answer in islice(cycle(zip(files, expected, strict=True)), number, 10**6):
            if time.monotonic() > deadline:
                break
            outcomes["right" if post(connection, data) == answer and answer[0] == 200 else "lost or wrong"] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients, memory = [pool.submit(client, number) for number in range(CLIENTS)], []
        for _ in range(10):
            time.sleep(seconds / 10)
            memory.append(sum(each.memory_info().rss for each in [server, *server.children(recursive=True)]) >> 20)
    print(dict(sum((each.result() for each in clients), Counter())), f"in {seconds} s; MiB resident: {memory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=300, help="of load; 0 measures the overhead instead")
    args = parser.parse_args()
    files = [path.read_bytes() for path in sorted(args.folder.iterdir())]
    command = [sys.executable, "-m", "kinsift", "serve", args.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stderr.readline().rpartition(":")[2])
            if args.seconds:
                load(psutil.Process(process.pid), port, files, args.seconds)
            else:
                overhead(args.model, port, files)
        finally:
            process.terminate()
