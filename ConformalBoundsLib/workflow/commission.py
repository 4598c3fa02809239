"""Commissioning: every patient's truth and samples, into a study that resumes where it stopped."""

from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from ConformalBoundsLib.errors import MismatchError, UserError
from ConformalBoundsLib.formats.files import private_folder, visible_entries
from ConformalBoundsLib.formats.tables import Rows, write_table
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow import study as studies
from ConformalBoundsLib.workflow.enrolment import EnrolTask, find_patients
from ConformalBoundsLib.workflow.executors import local_executor, run_all
from ConformalBoundsLib.workflow.protocol import Protocol, differences, fingerprint
from ConformalBoundsLib.workflow.protocol_files import load_protocol
from ConformalBoundsLib.workflow.samples import TRUTH, Record
from ConformalBoundsLib.workflow.study import Member, Study
from ConformalBoundsLib.workflow.tasks import SampleTask


def commission(
    cohort: Path,
    out: Path,
    protocol: Protocol | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Study:
    """Run or resume a study. The protocol and seed default to those it was started with."""
    patients = find_patients(cohort, out)
    if out.is_dir() and visible_entries(out) and not studies.is_study(out):
        raise UserError(
            f"{out} already holds other files. Name a new or empty folder, or a study to resume."
        )
    private_folder(out)
    try:
        with FileLock(out / ".lock", blocking=False):
            return _run(_opened(out, protocol, seed), patients, progress)
    except Timeout as error:
        raise UserError(f"Another run is commissioning {out}. Wait for it, or stop it.") from error


def _opened(out: Path, protocol: Protocol | None, seed: int | None) -> Study:
    if not studies.is_study(out):
        protocol = protocol or load_protocol(None)
        return Study(out, protocol, protocol.process(), seed or 0)
    study = studies.load_study(out)
    protocol = protocol or study.protocol
    changed = differences(study.process, protocol.process())
    if seed not in (None, study.seed):
        changed.append(f"the seed is {seed}, not {study.seed}")
    if changed:
        raise MismatchError(
            f"{out} was started otherwise: {'; '.join(changed)}. Commission into a new folder."
        )
    return replace(study, protocol=protocol, complete=False)


def _run(study: Study, patients: dict[str, Path], progress: Progress) -> Study:
    studies.save_study(study)
    study.log(
        f"Started with {len(patients)} patients, fingerprint {fingerprint(study.process)}, "
        f"seed {study.seed}."
    )
    numbers = range(1, study.protocol.ensemble.samples + 1)
    with local_executor(len(patients) * len(numbers)) as executor:
        enrolments = [EnrolTask(study, name, path) for name, path in patients.items()]
        study = replace(
            study, members=_register(study, run_all(executor, enrolments, "Full CTs", progress))
        )
        studies.save_study(study)
        tasks = {
            (member.name, number): SampleTask(
                study.samples(member.digest),
                number,
                study.protocol,
                study.seed,
                patients[member.name],
            )
            for member in study.in_state(studies.INCLUDED)
            for number in numbers
        }
        records = dict(
            zip(tasks, run_all(executor, list(tasks.values()), "Samples", progress), strict=True)
        )
    return _finished(study, records)


def _register(study: Study, offered: list[Member]) -> list[Member]:
    """Today's patients, each once, and those who have gone since their samples were measured."""
    first_with: dict[str, Member] = {}
    members = []
    for member in offered:
        if member.digest and first_with.setdefault(member.digest, member) is not member:
            reason = f"Their CT is the same as that of {first_with[member.digest].name}."
            member = Member(member.name, "", studies.EXCLUDED_ON_FULL_CT, reason)
        members.append(member)
    names = {member.name for member in members if member.state == studies.INCLUDED}
    for old in study.members:
        gone = old.digest not in first_with and (
            old.name not in names or old.state == studies.REMOVED_LATER
        )
        if gone and old.digest and study.samples(old.digest).has_measured_samples():
            reason = (
                "Their CT has left the cohort. They still count, as the worst case, "
                "until it is put back."
            )
            by_rule = old.state == studies.EXCLUDED_BY_RULE
            members.append(
                old if by_rule else replace(old, state=studies.REMOVED_LATER, reason=reason)
            )
    return members


def _finished(study: Study, records: dict[tuple[str, int], Record]) -> Study:
    members, table = [], {}
    for member in study.members:
        if member.state == studies.INCLUDED:
            own = {
                n: records[member.name, n] for n in range(1, study.protocol.ensemble.samples + 1)
            }
            refusals = [
                f"Sample {n}: {record.refusal}" for n, record in own.items() if record.refusal
            ]
            if refusals:
                member = replace(member, state=studies.EXCLUDED_BY_RULE, reason=refusals[0])
            else:
                truth = study.samples(member.digest).record(TRUTH) or Record()
                table[member.name] = Rows(
                    truth.values, {n: record.values for n, record in own.items()}
                )
        if member.state != studies.INCLUDED:
            # Without a digest the reason names a file, and so perhaps the patient.
            who, why = (
                (member.digest[:16], member.reason)
                if member.digest
                else ("unreadable or repeated", "See study.json.")
            )
            study.log(f"Patient {who}: {member.state}. {why}")
        members.append(member)
    write_table(study.folder / studies.TABLE, list(study.protocol.metrics), table)
    study = replace(study, members=members, complete=True)
    studies.save_study(study)
    study.log(f"Finished with {len(table)} patients included.")
    if not table:
        raise UserError(
            "No patient could be included. "
            + " ".join(f"{m.name}: {m.reason}" for m in members[:5])
        )
    return study
