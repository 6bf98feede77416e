"""Time and memory for reading each text format, at one size and at ten times that size.

    python -m tests.benchmarks.reading [FILE ...]

Named files are timed in place of the generated ones.
"""

import functools
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import dask

import kinxr
from tests.io import panels

SAMPLES, LOCI = 200, 500
# A writer, the kind of allele, and the separator.
FORMATS = {
    "two-column": (panels.two_column, "sizes", ","),
    "one-column": (panels.one_column, "sizes", ","),
    "long": (panels.long_calls, "sizes", ","),
    "genepop": (panels.genepop, "sizes", ","),
    "genalex": (panels.genalex, "sizes", ","),
    "structure": (panels.structure_two_rows, "sizes", "\t"),
    "dart": (panels.dart, "bases", ","),
    "vcf": (panels.vcf, "bases", "\t"),
}


def seconds(path):
    """The quickest of three readings."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        kinxr.open_dataset(path)
        times.append(time.perf_counter() - start)
    return min(times)


def scaling(path):
    panel = functools.cache(lambda kind, shape: panels.random_panel(0, *shape, kind))
    print(f"| Format | {SAMPLES} by {LOCI} | 10 times the samples | 10 times the loci |")
    for name, (write, kind, separator) in FORMATS.items():
        times = []
        for shape in ((SAMPLES, LOCI), (10 * SAMPLES, LOCI), (SAMPLES, 10 * LOCI)):
            path.write_text(panels.as_text(write(panel(kind, shape)), separator))
            times.append(f"{seconds(path):.2f} s")
        print(f"| {name} | {' | '.join(times)} |", flush=True)


def memory(path):
    """The most that Python and NumPy hold while reading a two-column table of 5,000 loci."""
    header, *rows = panels.two_column(panels.random_panel(0, 100, 5000, "bases"))
    texts = [",".join(row[1:]) for row in rows]
    for n_samples in (5_000, 20_000):
        with path.open("w") as stream:
            stream.write(",".join(header) + "\n")
            stream.writelines(f"s{n},{texts[n % 100]}\n" for n in range(n_samples))
        tracemalloc.start()
        kinxr.open_dataset(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"A table of {path.stat().st_size / 1e6:.0f} MB takes {peak / 1e6:.0f} MB at most")


if __name__ == "__main__":
    with dask.config.set({"kinxr.progress": False}), tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:]:
            print(f"{name}: {seconds(name):.2f} s")
        if len(sys.argv) == 1:
            scaling(Path(folder) / "genotypes")
            memory(Path(folder) / "genotypes")
