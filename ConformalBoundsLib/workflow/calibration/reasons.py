"""Reasons that several samples or metrics share, said once."""

import re
from collections.abc import Iterable


def _without_numbers(text: str) -> str:
    return re.sub(r"-?\d+(?=%| HU| cc)", "", text)


def without_repeats(texts: Iterable[str]) -> list[str]:
    """Texts that differ only in a measured number count once."""
    return list({_without_numbers(text): text for text in texts}.values())


def refusals_in_words(missing: dict[str, str]) -> list[str]:
    """One sentence for the metrics that share a reason. Reasons may differ in their numbers."""
    alike: dict[str, list[str]] = {}
    for metric, why in missing.items():
        alike.setdefault(_without_numbers(why), []).append(metric)
    return [f"There is no value for {', '.join(own)}. {missing[own[0]]}" for own in alike.values()]
