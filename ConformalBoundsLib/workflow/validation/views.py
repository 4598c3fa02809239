"""Studies with several numbers of views: their lengths, and how many views a limit needs."""

from collections.abc import Iterator

from ConformalBoundsLib.workflow.calibration.answer import limits_for
from ConformalBoundsLib.workflow.protocol.limits import CANNOT_TELL, verdict
from ConformalBoundsLib.workflow.validation.summaries import MAIN, Rows, finite, limit_name
from ConformalBoundsLib.workflow.validation.trials import Group, Trial, run_trial
from ConformalBoundsLib.workflow.validation.validate import Validation


def _studies(found: Validation) -> list[tuple[int, Group]]:
    """With the fewest views first. One study alone gives none."""
    groups = {g.source.resolve(): g for g in (found.cohort, found.tested, *found.compared)}
    studies = [
        (group.calibration.protocol.scan.views, group)
        for group in groups.values()
        if group.calibration.protocol and len(group.labels) > 1 and len(groups) > 1
    ]
    return sorted(studies, key=lambda study: study[0])


def _leaving_one_out(group: Group, metric: str, alpha: float) -> Trial:
    cohort = group.cohorts[metric]
    return run_trial(cohort, cohort, list(range(len(cohort.truths))), alpha, MAIN)


def length_by_views(found: Validation) -> Rows:
    rows = [
        {
            "metric": metric,
            "views": views,
            "length": finite(_leaving_one_out(group, metric, found.alpha).lengths.mean()),
            "study": group.source.name,
        }
        for views, group in _studies(found)
        for metric in group.cohorts
    ]
    return sorted(rows, key=lambda row: str(row["metric"]))


def _settled(found: Validation) -> Iterator[tuple[str, dict[int, dict[int, bool]]]]:
    """For each limit, by the cohort's patient and then by views: whether it has a verdict."""
    studies = _studies(found)
    if len({views for views, _ in studies}) < 2:
        return
    for metric, limits in limits_for(found.cohort.calibration, []).items():
        patients: dict[int, dict[int, bool]] = {}
        for views, group in (study for study in studies if metric in study[1].cohorts):
            places, trial = (
                found.cohort.places_of(group),
                _leaving_one_out(group, metric, found.alpha),
            )
            for index, interval in zip(group.having(metric), trial.intervals, strict=True):
                if (place := places[index]) is not None:
                    patients.setdefault(place, {})[views] = verdict(interval, limits) != CANNOT_TELL
        yield limit_name(metric, limits), patients


def _fewest(settled: dict[int, bool]) -> int | None:
    """A verdict that more views take away again was luck, and does not count."""
    unsettled = max((views for views, has_verdict in settled.items() if not has_verdict), default=0)
    return min((views for views in settled if views > unsettled), default=None)


def settled_by_views(found: Validation) -> Rows:
    rows = []
    for limit, patients in _settled(found):
        fewest = [_fewest(own) for own in patients.values()]
        rows += [
            {
                "limit": limit,
                "views": views,
                "enough_for": sum(own is not None and own <= views for own in fewest),
                "of": len(fewest),
            }
            for views in sorted({views for own in patients.values() for views in own})
        ]
    return rows


def fewest_views(found: Validation) -> Rows:
    return [
        {"limit": limit, "patient": found.cohort.labels[place].code, "fewest_views": _fewest(own)}
        for limit, patients in _settled(found)
        for place, own in sorted(patients.items())
    ]
