"""Timing that is fair on a busy machine: rivals take turns, and each one's best time counts."""

import math
import multiprocessing
import time


def take_turns(calls, seconds=5.0, least=2):
    """The best time and the last result of each call. A first round warms them up."""
    results, best = [call() for call in calls], [math.inf] * len(calls)
    deadline = time.perf_counter() + seconds
    for turn in range(200):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            results[i] = call()
            best[i] = min(best[i], time.perf_counter() - start)
        if turn + 1 >= least and time.perf_counter() > deadline:
            break
    return best, results


def within(seconds, call, warm_up):
    """The time and the result of one call in a child process, or (inf, None) if it takes longer."""

    def timed():
        warm_up()
        send.send(None)
        start = time.perf_counter()
        result = call()
        send.send((time.perf_counter() - start, result))

    receive, send = multiprocessing.Pipe(duplex=False)
    (child := multiprocessing.get_context("fork").Process(target=timed)).start()
    receive.recv()
    found = receive.recv() if receive.poll(seconds) else (math.inf, None)
    child.kill()
    child.join()
    return found


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def shown(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
