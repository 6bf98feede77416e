import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kinxr.kernels.scoring.lookup import PairTotals


def check_totals(seed, dtype, n_queries, n_targets, n_loci, most_states, largest):
    rng = np.random.default_rng(seed)
    n_states = rng.integers(2, most_states + 1, n_loci)
    tables = [rng.integers(-largest, largest + 1, (n, n)) for n in n_states]
    tables = [np.pad(np.minimum(table, table.T)[1:, 1:], (1, 0)) for table in tables]
    queries, targets = (
        rng.integers(0, n_states[:, None], (n_loci, n)).astype(np.uint16)
        for n in (n_queries, n_targets)
    )
    totals = PairTotals(n_queries, n_targets, dtype, triangle=False)
    flat = np.concatenate([table.ravel() for table in tables]).astype(dtype)
    for _ in range(2):
        totals.add(flat, n_states, queries, targets)
    expected = sum(
        table[q[:, None], t] for table, q, t in zip(tables, queries, targets, strict=True)
    )
    ours = totals.totals.transpose(0, 2, 1).reshape(-1, n_targets)[:n_queries]
    np.testing.assert_array_equal(ours, 2 * expected)


@given(
    st.integers(0, 1000),
    st.sampled_from([np.int16, np.int32]),
    st.integers(1, 70),
    st.integers(1, 40),
    st.integers(1, 300),
    st.sampled_from([2, 4, 7, 40, 300]),
    st.booleans(),
)
def test_totals_equal_a_plain_sum(seed, dtype, n_queries, n_targets, n_loci, most_states, huge):
    largest = np.iinfo(dtype).max if huge else 100
    check_totals(
        seed,
        dtype,
        n_queries,
        n_targets,
        n_loci // (1 + most_states // 40) + 1,
        most_states,
        largest,
    )


def test_totals_are_right_on_a_processor_without_vector_extensions(tmp_path):
    script = f"import {__name__} as t; t.check_totals(0, t.np.int16, 40, 30, 200, 7, 500)"
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | plain, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
