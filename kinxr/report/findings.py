"""The findings, in plain words."""

from kinxr.kinship.classification import Classification, Result, quality_of
from kinxr.messages import worded
from kinxr.report.kin_findings import kin_findings
from kinxr.report.quality_findings import quality_findings


def findings(result: Result) -> list[str]:
    """What ``qc`` or ``classify`` found, in sentences."""
    return [line for lines in findings_by_topic(result).values() for line in lines]


def findings_by_topic(result: Result) -> dict[str, list[str]]:
    quality = quality_of(result)
    topics = kin_findings(result) if isinstance(result, Classification) else {}
    topics |= quality_findings(quality)
    return {topic: list(map(worded, lines)) for topic, lines in topics.items() if lines}
