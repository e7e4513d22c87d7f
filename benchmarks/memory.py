"""The extra memory of a solve, on random models of 100 million transitions. Needs about 6 GB.

python benchmarks/memory.py
"""

import time
import tracemalloc

from timing import row, shown

import steersman as st

SHAPES = (1_000_000, 10, 10), (2_500_000, 4, 10), (5_000_000, 4, 5), (10_000_000, 5, 2)


def size(mdp):
    *arrays, rows = mdp.dynamics
    return sum(array.nbytes for array in (*arrays, *rows))


def measure(shape):
    """Kernels allocate nothing, so NumPy's own count of its memory is complete."""
    mdp = st.examples.random(*shape)
    tracemalloc.start()
    start = time.perf_counter()
    st.solve(mdp, 0.99)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cells = " × ".join(f"{n:,}" for n in shape), f"{size(mdp) / 1e9:.2f} GB", shown(seconds)
    row(*cells, f"{peak / size(mdp):.0%}")


if __name__ == "__main__":
    st.solve(st.examples.random(), 0.99)
    row("States × actions × successors", "Model", "Solve", "Extra memory")
    for shape in SHAPES:
        measure(shape)
