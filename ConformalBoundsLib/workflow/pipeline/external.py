"""Patients who bring their own reconstructions, perhaps with their own contours and dose."""

from dataclasses import dataclass
from pathlib import Path

from ConformalBoundsLib.errors import MismatchError, UserError
from ConformalBoundsLib.formats.checksums import checksum
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.patient_files import (
    TRUTH_NAME,
    Export,
    find_export,
    sample_entries,
    truth_entry,
)
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.workflow.folders.identity import one_person
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData, read_patient_data
from ConformalBoundsLib.workflow.protocol.settings import MOST_SAMPLES, Protocol


def protocol_for_cohort(protocol: Protocol, patients: dict[str, Path]) -> Protocol:
    """Mark as external each stage whose output the cohort's patients bring with them."""
    truths = {name: truth_entry(path) for name, path in patients.items()}
    first = next(filter(None, truths.values()), None)
    if first is None and not protocol.brings_samples:
        return protocol
    if first is None or not all(truths.values()):
        name = next(name for name, truth in truths.items() if not truth)
        raise UserError(
            f"Patient {name} has no file or folder named '{TRUTH_NAME}'. In a cohort of ready "
            "reconstructions, every patient needs one beside their samples."
        )
    export = find_export(first)
    return protocol.bringing(bool(export.structures), bool(export.dose))


def ready_exports(folder: Path, protocol: Protocol) -> dict[ImageKey, Export]:
    """A patient's samples by number, after their truth if they have one."""
    entries: dict[ImageKey, Path] = dict(enumerate(sample_entries(folder), start=1))
    if not 1 <= len(entries) <= MOST_SAMPLES:
        raise UserError(
            f"{folder} holds {len(entries)} reconstructions. It must hold 1 to {MOST_SAMPLES}."
        )
    if truth := truth_entry(folder):
        entries = {Role.TRUTH: truth, **entries}
    exports = {number: find_export(path) for number, path in entries.items()}
    has_own = protocol.brings_structures and not protocol.brings_plan
    expected = {"structures": has_own, "dose": protocol.brings_dose}
    for number, export in exports.items():
        if not (export.image or export.structures):
            raise UserError(
                f"{entries[number]} holds neither a CT nor structures. Remove it, "
                "or export them into it."
            )
        for part, is_expected in expected.items():
            if bool(getattr(export, part)) != is_expected:
                raise MismatchError(
                    f"{entries[number]} comes with {'no' if is_expected else 'its own'} {part}, "
                    "unlike the rest of the cohort. Every reconstruction must be contoured and "
                    "planned in the same way."
                )
    return exports


@dataclass(frozen=True)
class ReadyPatient:
    """`digests` are of the truth and first sample. `false_truth` says why a truth is refused."""

    digests: list[str]
    identity: Identity
    person: str
    false_truth: str | None


def ready_patient(exports: dict[ImageKey, Export]) -> ReadyPatient:
    """Reads every reconstruction, and refuses a set that is of more than one patient."""
    digests, identities, truth, false_truth = [], {}, None, None
    for number in exports:
        given = read_patient_data(exports[number])
        identities["the truth" if number == Role.TRUTH else f"sample {number}"] = given.identity
        digests += [given.digest()] if number in (Role.TRUTH, 1) else []
        if number == Role.TRUTH and given.is_sample:
            false_truth = "The truth is a reconstruction from few views. Give the full CT."
        elif number == Role.TRUTH:
            truth = _content(given)
        elif truth and _content(given) == truth:
            false_truth = f"The truth is a copy of sample {number}. Give the full CT."
    identity = identities["sample 1"] or next(filter(None, identities.values()), {})
    return ReadyPatient(digests, identity, one_person(identities), false_truth)


def _content(given: PatientData) -> tuple[str | None, ...]:
    """Digests that are equal for a copy in another file format."""
    return (
        *(PatientData(given.image).digest(), PatientData(dose_gy=given.dose_gy).digest()),
        checksum(given.structures.path) if given.structures else None,
    )
