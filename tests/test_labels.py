import numpy as np

from kinxr.labels import count_alleles, positions


def test_long_labels_that_change_in_place_are_not_taken_for_the_old_ones():
    alleles = np.array([["A", "C"]] * 20_000, object)
    ids = np.array([f"v{n}" for n in range(20_000)], object)
    wanted = ids[::-1].copy()
    count_alleles(alleles)[0] = 9
    assert positions(wanted, ids)[0] == 19_999
    assert count_alleles(alleles)[[0, 7]].tolist() == [2, 2]
    alleles[7, 1], ids[-1] = "", "other"
    assert count_alleles(alleles)[[0, 7]].tolist() == [2, 1]
    assert positions(wanted, ids)[:2].tolist() == [-1, 19_998]
