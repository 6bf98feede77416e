"""VCF files written from a few words, and the same as BCF and as VCF Zarr."""

import cyvcf2
import numpy as np
from bio2zarr import vcf as vcf2zarr

FIELDS = {"GT": "1,Type=String", "FT": "1,Type=String", "LGT": "1,Type=String"}
FIELDS |= {"PL": "G,Type=Integer", "PP": "G,Type=Integer", "AD": "R,Type=Integer"}
FIELDS |= dict.fromkeys(["GL", "GP"], "G,Type=Float") | {"DS": "A,Type=Float"}
FIELDS |= dict.fromkeys(["CNL", "CNP", "HDS"], ".,Type=Float")
FIELDS |= dict.fromkeys(["CNLP", "LAA", "LA", "LPL"], ".,Type=Integer")
FIELDS |= {"DP": "1,Type=Integer", "CN": "1,Type=Float", "CNQ": "1,Type=Integer"}
CALLS, PHREDS = np.array(["0/0", "0/1", "1/1"]), np.array(["0,60,255", "60,0,60", "255,60,0"])


def write_vcf(path, records, samples=None, declared=FIELDS, first=1, version="4.2"):
    """Each record is any fixed columns as KEY=VALUE, then its ALT, its FORMAT and its calls."""
    lines, used = [], set()
    for number, record in enumerate(records, first):
        fixed = {"CHROM": "1", "POS": number, "ID": f"v{number}", "REF": "A", "FILTER": "."}
        words = record.split()
        while "=" in words[0]:
            fixed |= [words.pop(0).split("=", 1)]
        alt, names, *cells = words
        used |= set(names.split(":"))
        site = [*list(fixed.values())[:4], alt, ".", fixed["FILTER"], fixed.get("INFO", "."), names]
        lines.append("\t".join(map(str, [*site, *cells])))
    samples = samples or [f"s{number}" for number in range(len(cells))]
    header = [f"##fileformat=VCFv{version}"]
    header += [f"##contig=<ID={name}>" for name in dict.fromkeys(own.split()[0] for own in lines)]
    header += [f'##FILTER=<ID={name},Description="">' for name in ("LowQual", "MULTIALLELIC")]
    header += ['##INFO=<ID=END,Number=1,Type=Integer,Description="">']
    header += [
        f'##FORMAT=<ID={k},Number={n},Description="">' for k, n in declared.items() if k in used
    ]
    header.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]))
    path.write_text("\n".join(header + lines) + "\n")
    return path


def record(alt, **fields):
    """A record of ``write_vcf`` from each field's value for every sample."""
    cells = (":".join(map(str, own)) for own in zip(*fields.values(), strict=True))
    return " ".join([alt, ":".join(fields), *cells])


def as_bcf(path):
    reader = cyvcf2.VCF(str(path))
    writer = cyvcf2.Writer(str(path.with_suffix(".bcf")), reader, mode="wb")
    for own in reader:
        writer.write_record(own)
    writer.close()
    return path.with_suffix(".bcf")


def as_vcf_zarr(path, **options):
    store = path.with_name(f"{len(list(path.parent.iterdir()))}.vcz")
    vcf2zarr.convert([path], store, **options)
    return store
