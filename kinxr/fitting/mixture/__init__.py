"""All pairs as a mixture of classes of kin, from which their probabilities and numbers follow."""
