"""The association of a measure with groups, from SciPy's textbook tests."""

import numpy as np
from scipy import stats


def association(groups, values):
    """The p of values without ties or of booleans, and the adjusted share of their variance."""
    names = sorted(set(groups))
    parts = [values[groups == name] for name in names]
    if values.dtype == bool:
        tables = [
            [[own.sum(), (~own).sum()], [rest.sum(), (~rest).sum()]]
            for own, rest in ((values[groups == n], values[groups != n]) for n in names)
        ]
        p = len(names) * min(stats.fisher_exact(own, "greater").pvalue for own in tables)
    else:
        p = stats.kruskal(*parts).pvalue
    design = np.column_stack([groups == name for name in names]).astype(float)
    fitted = design @ np.linalg.lstsq(design, values.astype(float))[0]
    r2 = np.corrcoef(fitted, values)[0, 1] ** 2
    return min(p, 1), max(1 - (1 - r2) * (len(values) - 1) / (len(values) - len(names)), 0)
