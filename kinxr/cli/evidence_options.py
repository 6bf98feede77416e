"""The options that say how a file writes likelihoods and posteriors."""

import click

EVIDENCE_OPTIONS = {
    "field": click.option(
        "--field",
        metavar="NAME",
        help="The VCF field to read, or GT for calls alone.  "
        "[default: the first of CNL, GL, PL, CNP, CNLP, GP and PP]",
    ),
    "scale": click.option(
        "--scale",
        type=click.Choice(["linear", "log10", "ln", "phred"], case_sensitive=False),
        help="The scale of likelihoods or posteriors, if their values do not show it.",
    ),
    "evidence": click.option(
        "--evidence",
        type=click.Choice(["likelihood", "posterior"], case_sensitive=False),
        help="What the values are, if not what the format usually holds.",
    ),
}
