"""How a case differs from the cohort, and so why the guarantee may not hold for it."""

from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.calibration.cohort_range import spread_note, trait_notes
from ConformalBoundsLib.workflow.calibration.own_plan import NOT_CALIBRATED


def cut_doubts(calibration: Calibration, case: Case) -> list[str]:
    """A contour errs differently in a short scan, so the cohort must have had such scans too."""
    if set(case.cuts) <= {end for patient in calibration.patients for end in patient.cuts}:
        return []
    return [
        "This scan cuts the lungs where no scan of the cohort did. The intervals may be too short."
    ]


def unlikeness(calibration: Calibration, case: Case, columns: dict[str, str]) -> list[str]:
    found = trait_notes(case.traits, [patient.traits for patient in calibration.patients])
    for name, column in columns.items():
        found += spread_note(
            name,
            list(case.values[column].values()),
            [p.samples[name] for p in calibration.having(name)],
        )
    return [" ".join([*found, "The intervals may be too short."])] if found else []


def caveats_of(calibration: Calibration, case: Case) -> list[str]:
    is_for_own_plans = calibration.protocol and calibration.protocol.brings_plan
    by_plan = [NOT_CALIBRATED] if case.own_plan and not is_for_own_plans else []
    return by_plan + _scan_caveats(calibration, case)


def _scan_caveats(calibration: Calibration, case: Case) -> list[str]:
    if case.scan == calibration.scans:
        return []
    if case.scan is None:
        return [
            "This case is a table, but the calibration was made from images, so nothing shows "
            "where its numbers came from. Bound the scan itself, or calibrate on a table."
        ]
    if calibration.scans is None:
        return [
            "The calibration is from a table, "
            "so nothing shows that its cohort was processed like this case."
        ]
    if case.scan == "unknown":
        return [
            "These reconstructions were made elsewhere, so their errors may be unlike the cohort's."
        ]
    cohort = (
        "partly simulated and partly measured"
        if calibration.scans == "mixed"
        else calibration.scans
    )
    return [
        f"This scan is {case.scan}, but the cohort's scans were {cohort}. Simulation is not a "
        "scanner: the guarantee needs a cohort whose scans were made as this one was."
    ]
