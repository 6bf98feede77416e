"""Association between traits and genotypes that are known only through evidence."""

# The choices stand apart from their code, so that `--help` can list them without loading NumPy.
FAMILIES = ("normal", "binary", "count")
CODINGS = ("additive", "dominant", "recessive", "genotypic", "deletion", "duplication", "u-shaped")
METHODS = ("mixture", "dosage", "hard-call")
