"""How often a test is wrong: false-positive and false-negative rates, far into the tails."""
