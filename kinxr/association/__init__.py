"""Association between traits and genotypes that are known only through evidence."""
