"""Checking the lines of a text VCF, and tidying it for htslib.

htslib refuses a byte-order mark, blank lines, repeated sample names, VCF 4.4's mark of phase before
a call's first allele, any compression but gzip, and GT declared as an integer, as GATK gCNV has it.
It passes over surplus columns in silence.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from kinxr.execution.progress import progress_bar
from kinxr.io.files import Source, locate, open_bytes
from kinxr.messages import KinxrError, counted

FIXED_COLUMNS = 9
_VERSION_LINE = b"##fileformat=VCF"
_INTEGER_GT = re.compile(rb"\A(##FORMAT=<ID=GT,[^>]*?Type=)Integer")
_LATER_VERSION = re.compile(rb"##fileformat=VCFv4\.[4-9]")
_FIRST_PHASE = re.compile(rb"\t[/|](?=[\d.])")


def tidy_copy(source: Source, copy: Path) -> list[str] | None:
    """Check a file. If htslib needs a copy, write it with samples numbered; return their names."""
    names, is_tidy = _check(source)
    filesystem, path = locate(source)
    if is_tidy and filesystem.head(path, 2) in (b"##", b"\x1f\x8b"):
        return None
    with copy.open("wb") as out:
        for count, (_, text) in enumerate(_lines(source)):
            if count == 0 and not text.startswith(_VERSION_LINE):
                out.write(_VERSION_LINE + b"v4.2\n")
            if text.startswith(b"#CHROM"):
                numbers = [b"%d" % number for number in range(len(names))]
                text = b"\t".join(text.split(b"\t")[:FIXED_COLUMNS] + numbers)
            elif not text.startswith(b"#"):
                text = _FIRST_PHASE.sub(b"\t", text)
            out.write(_INTEGER_GT.sub(rb"\1String", text).rstrip() + b"\n")
    return names


def _lines(source: Source) -> Iterator[tuple[int, bytes]]:
    with open_bytes(source) as stream:
        for line, text in enumerate(stream, 1):
            if not (text := text.removeprefix(codecs.BOM_UTF8)).isspace():
                yield line, text


def _check(source: Source) -> tuple[list[str], bool]:
    """The sample names, and whether htslib can read the file as it is."""
    columns: list[bytes] = []
    line, text, is_tidy, marks_phase = 0, b"", True, False
    with open_bytes(source) as stream, progress_bar("Checking", unit=" lines") as bar:
        for line, text in enumerate(stream, 1):
            bare = text.removeprefix(codecs.BOM_UTF8).rstrip()
            is_tidy &= bool(bare) and text[len(bare) :] in (b"\n", b"\r\n", b"")
            is_tidy &= line > 1 or text.startswith(_VERSION_LINE)
            is_tidy &= not _INTEGER_GT.match(bare)
            marks_phase |= line == 1 and bool(_LATER_VERSION.match(bare))
            is_tidy &= not (marks_phase and (b"\t|" in bare or b"\t/" in bare))
            if not bare or (not columns and bare.startswith(b"##")):
                continue
            if not columns:
                columns = bare.split(b"\t")
            elif (found := bare.count(b"\t") + 1) != len(columns):
                raise KinxrError(
                    f"{source}, line {line}: the record has {counted(found, 'column')}, but the "
                    f"header has {len(columns):,}. It is malformed or cut short."
                )
            bar.update()
    if not text.endswith(b"\n") and _ends_early(text):
        raise KinxrError(
            f"{source}, line {line}: the last call seems cut short. If it is whole, end the file "
            "with a line break."
        )
    names = [name.decode(errors="backslashreplace").strip() for name in columns[FIXED_COLUMNS:]]
    return names, is_tidy and len(set(names)) == len(names)


def _ends_early(text: bytes) -> bool:
    """Whether a record's last call has fewer parts than each of its others."""
    calls = [call for call in text.split(b"\t")[FIXED_COLUMNS:] if call.strip(b"./|")]
    parts = [len(re.findall(rb"[^/|:,]+", call)) for call in calls]
    return len(parts) > 1 and text.endswith(calls[-1]) and parts[-1] < min(parts[:-1])
