import numpy as np

from kinxr.kinship.histograms import BINS, Binned, completed
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.reducers import Above, candidates


def test_a_binned_pair_of_kin_stands_only_for_itself_even_if_rounding_moves_its_bin():
    everyone, middle = np.arange(100), BINS.size // 2
    passed = Above(np.zeros(1)).new_total([PairBlock(0, everyone, everyone, True)])
    passed.add(0, candidates(np.array([[0, 1], [50, 60]]), np.array([0.501, 0.99])))
    counts = np.zeros(BINS.size, int)
    counts[[middle - 1, middle, middle + 24]] = 22, 22, 1
    [found] = completed(
        Binned(everyone < 10, {0: counts}), [passed], everyone >= 0, 0 * everyone
    ).values()
    assert {int(at) - middle: found[at] for at in np.flatnonzero(found)} == {
        -1: 2474, 0: 2474, 25: 1, 49: 1,
    }  # fmt: skip
