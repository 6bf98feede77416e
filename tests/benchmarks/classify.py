"""``classify`` beside one ``pairs`` scan, on the cohort of the KING benchmark.

Run: python -m tests.benchmarks.classify FOLDER
"""

import sys
from pathlib import Path

from tests.benchmarks.pairs import king_cohort
from tests.benchmarks.timing import run


def main(folder):
    kinxr, bed = [sys.executable, "-m", "kinxr"], king_cohort(folder)
    shared = [bed, "--threads", 2, "-q", "--overwrite", "-o"]
    scan = run(*kinxr, "pairs", "--test", "HS/U", *shared, folder / "pairs.csv", repeats=2)
    whole = run(*kinxr, "classify", *shared, folder / "classified", repeats=2)
    print(f"pairs: {scan}; classify: {whole}")
    print(f"{whole.seconds / scan.seconds:.2f} times as long (target 3)")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    main(Path(sys.argv[1]))
