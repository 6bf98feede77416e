"""Screening pairs on a random share of the loci, with a bound on the chance of losing one."""
