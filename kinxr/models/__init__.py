"""What is assumed of the loci: frequencies, relationships, genotyping error and the map."""
