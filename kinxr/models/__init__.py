"""What is assumed of the loci: frequencies, relationships, genotyping error and the map."""

# The choices stand apart from their classes, so that `--help` can list them without loading NumPy.
ERROR_MODELS = {
    "tgie": "TGIE",
    "microhaplotype": "Microhaplotype",
    "microsatellite": "Microsatellite",
    "het-miscall": "HetMiscall",
}
