"""Showing the names that users chose as they wrote them."""


def literal(name: object) -> str:
    """Text that Matplotlib neither reads as a formula nor, for a leading _, leaves off a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
