"""Making a calibration from a study or from a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ConformalBoundsLib.anatomy.names import same_name
from ConformalBoundsLib.conformal.intervals import check_choice
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.sheets import as_text
from ConformalBoundsLib.formats.tables import Rows, read_table
from ConformalBoundsLib.formats.typed import suggestion
from ConformalBoundsLib.metrics.names import tidied
from ConformalBoundsLib.workflow import study as studies
from ConformalBoundsLib.workflow.calibration import Calibration, Counts, Patient
from ConformalBoundsLib.workflow.protocol import Protocol
from ConformalBoundsLib.workflow.samples import TRUTH, Record
from ConformalBoundsLib.workflow.study import Member, Study


def calibrate(
    source: Path,
    alpha: float = 0.1,
    method: str = "symmetric",
    hold_out: str | None = None,
    *,
    confidence: float | None = None,
    joint: bool = False,
    metrics: Sequence[str] = (),
    protocol: Protocol | None = None,
) -> Calibration:
    """`metrics` keeps some of the source's. `protocol` gives the scales for a joint promise."""
    check_choice(alpha, method, confidence, joint)
    calibration, names = with_names(source)
    patients = dict(zip(names, calibration.patients, strict=True))
    if hold_out is not None:
        if hold_out not in patients:
            raise UserError(
                f"There is no patient '{hold_out}' to hold out. {suggestion(hold_out, patients)}"
            )
        calibration = replace(calibration, held_out=patients.pop(hold_out).digests)
    if not patients:
        raise UserError(f"{source} leaves no patient to calibrate on. Add patients.")
    chosen = (
        list(dict.fromkeys(_known(name, calibration) for name in metrics)) or calibration.metrics
    )
    scales = (
        (protocol or calibration.protocol or Protocol()).scales_of(calibration.metrics)
        if joint
        else None
    )
    return replace(
        calibration,
        alpha=alpha,
        method=method,
        confidence=confidence,
        metrics=chosen,
        scales=scales and {metric: scales[metric] for metric in chosen},
        # In order of digest, because the order of names would say something about them.
        patients=sorted(patients.values(), key=lambda patient: patient.digests),
    )


def with_names(source: Path) -> tuple[Calibration, list[str]]:
    """Everyone in a study or a table, and their names in the same order."""
    if not source.is_dir():
        table = read_table(source, need_truth=True)
        _check_nobody_is_repeated(table)
        calibration = Calibration(0.1, "symmetric", list(next(iter(table.values())).truth), [])
        patients = {name: _patient(rows, calibration.metrics, []) for name, rows in table.items()}
    elif studies.is_study(source):
        calibration, patients = _from_study(studies.load_study(source))
    else:
        raise UserError(
            f"{source} is not a study. Name the folder that commission wrote, or a table."
        )
    if not patients:
        raise UserError(f"{source} leaves no patient to calibrate on. Add patients.")
    return replace(calibration, patients=list(patients.values())), list(patients)


def _known(name: str, calibration: Calibration) -> str:
    metric = same_name(tidied(name), calibration.metrics)
    if metric is None:
        raise UserError(
            f"The cohort has no metric '{name}'. {suggestion(name, calibration.metrics)}"
        )
    return metric


def _check_nobody_is_repeated(table: dict[str, Rows]) -> None:
    """Two patients can share a few round numbers by chance, but not many fractional ones."""
    first_with: dict[tuple[str, ...], str] = {}
    for name, rows in table.items():
        fractional = {
            v
            for values in (rows.truth, *rows.samples.values())
            for v in values.values()
            if v % 0.25
        }
        first = first_with.setdefault((rows.digest(), repr(rows.truth)), name)
        if first != name and len(fractional) >= 5:
            raise UserError(
                f"Patients {first} and {name} have the very same values. "
                "Each patient may count once: delete one."
            )


def _patient(rows: Rows, metrics: list[str], digests: list[str]) -> Patient:
    samples = {m: [rows.samples[number][m] for number in sorted(rows.samples)] for m in metrics}
    return Patient([*digests, rows.digest()], {m: rows.truth[m] for m in metrics}, samples)


def _from_study(study: Study) -> tuple[Calibration, dict[str, Patient]]:
    """Values come from each patient's records. One whose rows or records are gone was removed."""
    if not study.complete:
        raise UserError(
            f"Commissioning of {study.folder} has not finished. Run commission again to resume it."
        )
    listed = read_table(study.folder / studies.TABLE, need_truth=False)
    metrics, included = list(study.protocol.metrics), study.in_state(studies.INCLUDED)
    patients = {
        member.name: replace(
            _patient(rows, metrics, [member.digest, *member.other_digests]), traits=member.traits
        )
        for member in included
        if (member.name in listed or as_text(member.name) in listed)
        and (rows := _recorded_rows(study, member))
    }
    counts = Counts(
        excluded_on_full_ct=len(study.in_state(studies.EXCLUDED_ON_FULL_CT)),
        excluded_by_rule=len(study.in_state(studies.EXCLUDED_BY_RULE)),
        removed_later=len(study.in_state(studies.REMOVED_LATER)) + len(included) - len(patients),
    )
    kinds = {member.scan for member in included}
    scans = kinds.pop() if len(kinds) == 1 else "mixed"
    return Calibration(
        0.1,
        "symmetric",
        metrics,
        [],
        counts,
        None,
        study.protocol,
        study.process,
        scans,
        study.functions_digest,
    ), patients


def _recorded_rows(study: Study, member: Member) -> Rows | None:
    folder, metrics = study.samples(member.digest), study.protocol.metrics
    found = {n: (folder.record(n) or Record()).values for n in range(TRUTH, member.samples + 1)}
    if not all(set(metrics) <= set(values) for values in found.values()):
        return None
    chosen = {n: {m: values[m] for m in metrics} for n, values in found.items()}
    return Rows(chosen.pop(TRUTH), chosen)
