"""Queries of the Quantitative Verification Benchmark Set, beside Storm's sound default.

    python benchmarks/race_reach.py FOLDER [PART_OF_A_NAME ...]

FOLDER has the models as .drn.xz, and expected.csv with the published values. Every value must lie
within our bounds. Storm runs only on models of over 2,000 states, as it does not finish them all.
"""

import csv
import lzma
import sys
import tempfile
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import stormpy
from timing import shown, take_turns

import steersman as st

FILE_ROUNDING = 1e-12  # the files have their probabilities to 17 digits


def ours(model, query):
    target, minimize = query["target"], query["direction"] == "min"
    if query["objective"] == "reach":
        solution = st.reach(model, target, minimize=minimize)
    else:
        solution = st.solve(model, until=target, reward=query["reward"], minimize=minimize)
    true, start = float(query["published_value"]), model.start.argmax()
    inside = (
        solution.lower[start] / (1 + FILE_ROUNDING)
        <= true
        <= solution.upper[start] * (1 + FILE_ROUNDING)
    )
    if not (inside and abs(solution.start_value - true) <= 1e-6 * true):
        sys.exit(f"{query}: we give {solution!r}")


def storm(model, query):
    operator = "P" if query["objective"] == "reach" else f'R{{"{query["reward"]}"}}'
    text = f'{operator}{query["direction"]}=? [F "{query["target"]}"]'
    formula = stormpy.parse_properties(text)[0]
    stormpy.model_checking(model, formula, environment=stormpy.environments.sound())


def race(path, queries, loads, solves):
    if int(queries[0]["states"]) <= 2000:
        for query in queries:
            ours(st.load(path), query)
        return
    readers = partial(st.load, path), partial(stormpy.build_model_from_drn, str(path))
    times, (mine, theirs) = take_turns(readers, 0.5, least=1)
    loads.append(row(path.stem, f"{mine.n_states:,}", "load", *times))
    for query in queries:
        times, _ = take_turns([partial(ours, mine, query), partial(storm, theirs, query)], 0.5)
        solves.append(
            row("", "", f"{query['direction']} {query['reward'] or 'reach'}".strip(), *times)
        )


def row(name, states, job, mine, theirs):
    print(
        f"| {name} | {states} | {job} | {shown(mine)} | {shown(theirs)} | {theirs / mine:.1f}x |",
        flush=True,
    )
    return theirs / mine


def main(folder, *parts):
    queries = csv.DictReader((Path(folder) / "expected.csv").read_text().splitlines())
    wanted = [query for query in queries if any(part in query["file"] for part in parts or [""])]
    loads, solves = [], []
    print("| Model | States | Job | Steersman | Storm | Ratio |")
    with tempfile.TemporaryDirectory() as scratch:
        for name, group in groupby(wanted, lambda query: query["file"]):
            path = Path(scratch, name.removesuffix(".xz"))
            path.write_bytes(lzma.decompress((Path(folder) / name).read_bytes()))
            race(path, list(group), loads, solves)
    print(f"all {len(wanted)} published values are within our bounds")
    print(
        f"geometric means: solve {geometric_mean(solves):.1f}x, load {geometric_mean(loads):.0f}x"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
