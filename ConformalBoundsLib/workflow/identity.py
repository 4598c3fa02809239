"""Whose scan a case is, as DICOM attributes. Results and exports hold it; calibrations never do."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import read_json

Identity = dict[str, str]
PLACEHOLDER_IDS = {"", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none"}


def typed_identity(patient_id: str, name: str, day: str, position: str) -> Identity:
    """What a user typed, checked. Empty fields are left out."""
    try:
        day = f"{date.fromisoformat(day.strip()):%Y%m%d}" if day.strip() else ""
    except ValueError as error:
        raise UserError(
            f"'{day}' could be read in more than one way. "
            "Write the date as year-month-day: 2026-03-01."
        ) from error
    if any(len(text) > 64 or "\\" in text for text in (patient_id, name)):
        raise UserError("A patient's ID or name may have 64 characters, and no backslash.")
    typed = {
        "PatientID": patient_id,
        "PatientName": name,
        "StudyDate": day,
        "PatientPosition": position,
    }
    return {key: text.strip() for key, text in typed.items() if text.strip()}


def read_identity(path: Path) -> Identity:
    return {key: str(value) for key, value in read_json(path, "identity").items() if value}


def merged(own: Mapping[str, str], given: Mapping[str, str]) -> Identity:
    """The case's own identity, filled in from what was given, which must not contradict it."""
    for key in ("PatientID", "PatientPosition"):
        if key in own and key in given and own[key] != given[key]:
            raise UserError(
                f"The input's own {key} is '{own[key]}', not '{given[key]}'. "
                "Check that this is the right patient."
            )
    return {**given, **own}


def person(identity: Mapping[str, str]) -> str:
    """The same for every scan of one patient; empty if the ID identifies nobody."""
    patient_id = identity.get("PatientID", "").strip()
    return (
        ""
        if patient_id.lower() in PLACEHOLDER_IDS
        else f"{patient_id}|{identity.get('PatientBirthDate', '')}"
    )


def patient_label(identity: Mapping[str, str]) -> str:
    name = " ".join(identity.get("PatientName", "").replace("^", " ").split())
    patient_id = identity.get("PatientID", "")
    return (
        f"{name} ({patient_id})"
        if name and patient_id and name != patient_id
        else name or patient_id or "Unnamed patient"
    )
