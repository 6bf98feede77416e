"""The FORMAT fields of VCF that hold evidence, and how their values are written."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kinxr.checks import choose
from kinxr.cohorts.genotype_order import END
from kinxr.cohorts.scales import VARIABLES, Encoding, likelihood_scale, posterior_scale, to_linear
from kinxr.labels import as_text
from kinxr.messages import KinxrError
from kinxr.schema import COPY_NUMBERS, DOSAGES, LIKELIHOODS, POSTERIORS


class Field(NamedTuple):
    variable: str
    scale: str | None = None
    """None where files disagree, so that the values decide."""
    copy_number: bool = False
    local: bool = False
    """Whether each call has values only for the alleles that its LAA or LA lists."""


# In order of preference. Likelihoods come first, because their prior can follow the covariates.
FIELDS = {
    "CNL": Field(LIKELIHOODS, "log10", copy_number=True),
    "GL": Field(LIKELIHOODS, "log10"),
    "PL": Field(LIKELIHOODS, "phred"),
    "LGL": Field(LIKELIHOODS, "log10", local=True),
    "LPL": Field(LIKELIHOODS, "phred", local=True),
    "CNP": Field(POSTERIORS, copy_number=True),
    "CNLP": Field(POSTERIORS, "phred", copy_number=True),
    "GP": Field(POSTERIORS),
    "PP": Field(POSTERIORS, "phred"),
    "LGP": Field(POSTERIORS, local=True),
    "LPP": Field(POSTERIORS, "phred", local=True),
    "HDS": Field(POSTERIORS, "linear"),
    "DS": Field(DOSAGES),
    "CN": Field(COPY_NUMBERS, copy_number=True),
}
LOCAL_ALLELES = ("LAA", "LA")
DEPTHS = ("DP", "AD", "LAD")
FROM_READS = ("GL", "PL", "LGL", "LPL")
IMPUTED = ("GP", "LGP", "HDS", "DS")

_KINDS = {variable: kind for kind, variable in VARIABLES.items()}
_FLOAT_END = 0x7F800002


class Decoder:
    """Knows which fields to read, and settles each one's scale on its first values."""

    def __init__(self, source: object, encoding: Encoding) -> None:
        self.source, self.encoding = source, encoding
        self._scales: dict[str, str | None] = {}
        self.names = list(FIELDS)
        if encoding.field is not None:
            name = choose("field", encoding.field, ("GT", *FIELDS))
            self.names = [name] * (name != "GT")

    def variable(self, name: str) -> str:
        """Where a field's values go."""
        usual, stated = FIELDS[name].variable, self.encoding.evidence
        return VARIABLES[stated] if stated and usual in _KINDS else usual

    def needed(self, present: Iterable[str]) -> list[str]:
        """Those of some fields that hold the evidence, or say whether a call counts."""
        present = set(present)
        wanted = [*self.names, *DEPTHS, *FROM_READS]
        if not present.isdisjoint((*DEPTHS, *FROM_READS)):
            wanted += IMPUTED
        wanted += [*LOCAL_ALLELES, *["CNQ"] * ("CN" in wanted)]
        wanted += ["FT"] * (not self.encoding.keep_filtered)
        return [name for name in dict.fromkeys(wanted) if name in present]

    def linear(self, name: str, values: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
        """A field's (records, samples, states) values on the linear scale."""
        usual, kind = FIELDS[name].scale, _KINDS[self.variable(name)]
        scale, where = self._scales.get(name) or self.encoding.scale, f"{self.source}: {name}"
        for own in values:
            if scale is not None:
                break
            scale = likelihood_scale(own, usual, where) if usual else posterior_scale(own, where)
        self._scales[name] = scale  # without one, all values so far were zero
        if scale == "phred" and (negative := (values < 0).any(axis=(1, 2))).any():
            raise KinxrError(
                f"{place(int(negative.argmax()))}: {name} has a negative value, which the phred "
                "scale does not allow."
            )
        # Merged files can change scale from one record to the next.
        if kind == "posterior" and scale not in (None, "linear"):
            highest = np.fmax.reduce(values, axis=(1, 2), initial=0)
            unlike = (highest > 0.01) & ((scale != "phred") | ((highest <= 1) & (usual is None)))
            if unlike.any():
                row = int(unlike.argmax())
                raise KinxrError(
                    f"{place(row)}: {name} has values up to {highest[row]:g}, unlike the {scale} "
                    "scale."
                )
        return to_linear(values, scale or usual or "linear", kind)

    def notes(self, used: Iterable[str]) -> list[str]:
        """What to say of the fields that were used."""
        notes = [self._describe(name) for name in FIELDS if name in used]
        if self.encoding.field and self.names and not notes:
            raise KinxrError(f"{self.source} has no values of the field {self.names[0]}.")
        return notes

    def _describe(self, name: str) -> str:
        if (kind := _KINDS.get(self.variable(name))) is None:
            return f"{'copy numbers' if FIELDS[name].copy_number else 'dosages'} from {name}"
        states = "copy numbers" if FIELDS[name].copy_number else "genotypes"
        scale = self._scales.get(name) or FIELDS[name].scale or "linear"
        return f"{kind}s of {states} from {name}, on the {scale} scale"


def as_floats(raw: np.ndarray, place: str, in_zarr: bool) -> np.ndarray:
    """A field's stored values, with NaN for a missing one and ``END`` for padding."""
    if raw.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # the codes are signalling NaNs
            values = raw.astype(np.float32, copy=False)
            if (values < END).all():
                return values
            plain = np.where(np.isnan(values), np.nan, np.minimum(values, np.finfo("f4").max))
            return np.where(values.view(np.uint32) == _FLOAT_END, END, plain)
    if raw.dtype.kind in "iu":
        missing, end = (-1, -2) if in_zarr else (-(2**31), 1 - 2**31)
        values = raw.astype(np.float32)
        if raw.min(initial=0) < 0:
            values[raw == missing], values[raw == end] = np.nan, END
        return values
    # A field that the header does not declare arrives as text.
    rows = [text.split(",") for text in as_text(raw).ravel()]
    values = np.full((len(rows), max(map(len, rows))), END)
    try:
        for call, row in zip(values, rows, strict=True):
            call[: len(row)] = [np.nan if cell in (".", "") else float(cell) for cell in row]
    except ValueError as error:
        raise KinxrError(f"{place} is not numeric ({error}).") from None
    return values.reshape(*raw.shape, -1)
