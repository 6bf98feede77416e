"""What the benchmark scripts share: timing a whole command, and writing a PLINK cohort."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np

KINXR = str(Path(sys.executable).with_name("kinxr"))

# A child starts with its parent's peak of memory, so a small process stands between them.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Cost:
    seconds: float
    megabytes: float | None = None

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def run(*command, repeats=1):
    """The median wall time of a command, and its highest peak of resident memory."""
    seconds, peaks = [], []
    for _ in range(repeats):
        words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        elapsed, peak = map(float, subprocess.check_output(words).split())
        seconds.append(elapsed)
        peaks.append(peak * (1e-6 if sys.platform == "darwin" else 1.024e-3))
    return Cost(float(np.median(seconds)), max(peaks))


def best_time(function, repeats=3):
    """The shortest of some calls, after one that warms the caches."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@numba.njit
def _scalar_sums(tables, states):
    sums = np.zeros((len(states), len(states)))
    for first in range(len(states)):
        for second in range(first):
            total = 0.0
            for locus in range(len(tables)):
                total += tables[locus, states[first, locus], states[second, locus]]
            sums[first, second] = total
    return sums


def scalar_rate(n_alleles, n_samples=512, n_loci=2048):
    """Pair-loci per second of a compiled loop with one table look-up per pair and locus."""
    rng = np.random.default_rng(0)
    n_states = n_alleles * (n_alleles + 1) // 2 + 1
    tables = rng.random((n_loci, n_states, n_states), dtype=np.float32)
    states = rng.integers(0, n_states, (n_samples, n_loci), dtype=np.uint8)
    return (
        n_samples * (n_samples - 1) / 2 * n_loci / best_time(lambda: _scalar_sums(tables, states))
    )
