"""Spelling the command line's options as Python's arguments.

Messages are written once, with options. Since they also quote users' own text, such as a file
named ``--threshold.csv``, only the parts that stand word for word in kinxr's source are respelled.
"""

import ast
import functools
import itertools
import re
import shlex
from pathlib import Path

FOREIGN = frozenset(["--make-bed", "--export"])
"""The options of other programs that messages name."""
SWITCHES = frozenset([
    "allow_absent_chunks", "biallelic", "complete", "fit", "keep_filtered", "keep_loci",
    "keep_samples", "keep_sex_chromosomes", "linked", "missing_to_ref", "new", "null_alleles",
    "overwrite", "prune", "revise_error", "score_only", "selfing", "inverse_normal", "ssf",
    "unlinked",
])  # fmt: skip
FUNCTIONS = {
    "assoc": "associate", "fit": "fit_model", "frequencies": "frequency_table", "matrix": "log_lr",
    "power": "error_rates", "prune": "prune_ld", "relate": "relationship_probabilities",
}  # fmt: skip
"""The commands whose functions have other names."""
_RENAMED = {"allele_column": "allele_columns", "covariate": "covariates"}
_RESOURCES = ("memory", "scheduler", "threads")
_LABELS = re.compile(r"missing|.*_(locus|columns?)")

_NAME = r"(?<![\w-])--[a-z][a-z0-9]*(?:-[a-z0-9]+)*"
_QUOTED = r"\"[^\"]*\"|'[^']*'"
_WORD = r"\S*[^\s.,;:)]"
# In a sentence, a word after an option is its value only if it could not be prose.
_CHOICE = r"(?:structure|counts|dart|(?:one|two)-column|likelihood|posterior|none|auto)\b"
_VALUE = rf"=(?:{_QUOTED}|{_WORD})| (?:{_QUOTED}|{_CHOICE}|(?=[\d+]|[A-Z][A-Z\d,=]){_WORD})"
_OPTION = re.compile(rf"({_NAME})({_VALUE})?")
MENTION = re.compile(rf"`kinxr (?P<command>[a-z]+)`|{_OPTION.pattern}(?: {_OPTION.pattern})*")


def in_python(message: str) -> str:
    """A message in which kinxr's own words name arguments and functions."""
    if not MENTION.search(message):
        return message
    present = (re.escape(phrase) for phrase in phrases() if phrase in message)
    own = [found.span() for phrase in present for found in re.finditer(phrase, message)]

    def respelled(mention: re.Match[str]) -> str:
        if not any(start <= mention.start() < end for start, end in own):
            return mention[0]
        if command := mention["command"]:
            return f"`kinxr.{FUNCTIONS.get(command, command)}`"
        options = _OPTION.findall(mention[0])
        values = [(name, value[1:].strip("\"'") if value else None) for name, value in options]
        return _arguments(values) or mention[0]

    return MENTION.sub(respelled, message)


def as_arguments(options: str) -> str:
    """Options as typed in a shell, spelled as arguments. Anything else is left as it is."""
    if not options.startswith("--"):
        return options
    found: list[tuple[str, str | None]] = []
    for word in shlex.split(options):
        name, equals, value = word.partition("=")
        if word.startswith("--"):
            found.append((name, value if equals else None))
        else:
            found[-1] = (found[-1][0], word)
    return _arguments(found)


def argument_of(option: str) -> str:
    name = option.removeprefix("--").removeprefix("no-").replace("-", "_")
    return _RENAMED.get(name, name)


def _arguments(options: list[tuple[str, str | None]]) -> str:
    if options[0][0] in FOREIGN:
        return ""
    spelled = []
    for option, repeats in itertools.groupby(options, lambda own: own[0]):
        name = argument_of(option)
        values = [_literal(name, value) for _, value in repeats if value is not None]
        if option.startswith("--no-") or name in SWITCHES:
            spelled.append(f"{name}={not option.startswith('--no-')}")
        elif name in _RESOURCES:
            spelled.append(f"kinxr.resources({name}={values[0] if values else '...'})")
        elif len(values) > 1:
            spelled.append(f"{name}=[{', '.join(values)}]")
        else:
            spelled.append("=".join([name, *values]))
    return f"`{', '.join(spelled)}`"


def _literal(name: str, value: str) -> str:
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", value) and not _LABELS.fullmatch(name)
    return value if is_number else repr(value)


@functools.cache
def phrases() -> frozenset[str]:
    """The strings outside the command line's own code that name an option or a command."""
    package, found = Path(__file__).parent, set[str]()
    for path in package.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if package / "cli" in path.parents or path == Path(__file__) or not MENTION.search(source):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found.update(text for text in constants if isinstance(text, str) and MENTION.search(text))
    # An option with no words around it could as well be a user's. Those go through as_arguments.
    return frozenset(text for text in found if not text.startswith("--") or len(text.split()) > 4)
