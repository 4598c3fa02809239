"""Commissioning: every patient's truth and samples, into a study that resumes where it stopped."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import locked, private_folder, visible_entries
from ConformalBoundsLib.formats.tables import Rows, write_table
from ConformalBoundsLib.formats.typed import suggestion
from ConformalBoundsLib.metrics.functions import functions_for
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow import study as studies
from ConformalBoundsLib.workflow.assessment import Assessor
from ConformalBoundsLib.workflow.cluster import cluster_executor
from ConformalBoundsLib.workflow.devices import choose_device
from ConformalBoundsLib.workflow.enrolment import EnrolTask, find_patients, registered
from ConformalBoundsLib.workflow.executors import local_executor, run_all
from ConformalBoundsLib.workflow.likeness import typical
from ConformalBoundsLib.workflow.protocol import Protocol, differences, fingerprint, revised
from ConformalBoundsLib.workflow.ready import protocol_for_cohort, ready_exports
from ConformalBoundsLib.workflow.resuming import Stage, changed_stages, discard
from ConformalBoundsLib.workflow.samples import TRUTH, Record, SampleFolder
from ConformalBoundsLib.workflow.stages import EXTERNAL
from ConformalBoundsLib.workflow.study import Member, Study
from ConformalBoundsLib.workflow.tasks import (
    ReadyTask,
    SampleTask,
    reconstruct_here,
    reconstruct_tasks,
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The protocol and seed default to those that the study was started with."""

    protocol: Protocol | None = None
    seed: int | None = None
    side: str | None = None
    added_metrics: Sequence[str] = ()
    functions: Path | None = None
    exclusions: Mapping[str, str] = field(default_factory=dict)
    enrol_only: bool = False
    scheduler: str | None = None
    device: str = "auto"


def commission(cohort: Path, out: Path, options: Options, progress: Progress = silent) -> Study:
    out = out.absolute()  # a cluster's workers have other working folders
    patients = find_patients(cohort.absolute(), out)
    if out.is_dir() and visible_entries(out) and not studies.is_study(out):
        raise UserError(
            f"{out} already holds other files. Name a new or empty folder, or a study to resume."
        )
    private_folder(out)
    with locked(out):
        study = _opened(out, patients, options)
        functions = functions_for(study.protocol.metrics, options.functions)
        study = replace(study, functions_digest=functions.digest if functions else None)
        return _run(study, Assessor(study.protocol, functions), patients, options, progress)


def _opened(out: Path, patients: dict[str, Path], options: Options) -> Study:
    study = studies.load_study(out) if studies.is_study(out) else None
    protocol = options.protocol or (study.protocol if study else Protocol())
    if options.side:
        protocol = revised(protocol, {"dose": {"side": options.side}})
    protocol = protocol_for_cohort(protocol, patients)
    protocol = revised(protocol, {"metrics": [*protocol.metrics, *options.added_metrics]})
    for name, reason in options.exclusions.items():
        if name not in patients or not reason.strip():
            raise UserError(
                f"To exclude '{name}', name a patient and give a reason. "
                f"{suggestion(name, patients)}"
            )
    functions_for(protocol.metrics, options.functions)
    study = (
        _revised(study, protocol, options.seed)
        if study
        else Study(out, protocol, protocol.process(), options.seed or 0)
    )
    # New metrics are stored only after enrolment, so one that cannot be measured does not stay.
    studies.save_study(study)
    return replace(study, protocol=protocol, exclusions={**study.exclusions, **options.exclusions})


def _revised(study: Study, protocol: Protocol, seed: int | None) -> Study:
    """Discard what a changed protocol, seed or stage would make otherwise.

    The old table is kept.
    """
    study, process = replace(study, complete=False), protocol.process()
    seed = study.seed if seed is None else seed
    stages = changed_stages(study.process, process) | (
        {Stage.SCANS} if seed != study.seed else set()
    )
    if not stages:
        return study
    studies.save_study(study)
    if (table := study.folder / studies.TABLE).exists():
        table.replace(table.with_stem(f"metrics-{fingerprint(study.process)}-seed-{study.seed}"))
    changes = "; ".join(differences(study.process, process)) or f"the seed is {seed}"
    study.log(f"Making the {min(stages).name.lower()} again: {changes}.")
    for path in (study.folder / studies.PATIENTS).glob("*"):
        discard(SampleFolder(path), stages)
    return replace(study, protocol=protocol, process=process, seed=seed)


def _run(
    study: Study,
    assessor: Assessor,
    patients: dict[str, Path],
    options: Options,
    progress: Progress,
) -> Study:
    study.log(
        f"Started with {len(patients)} patients, fingerprint {fingerprint(study.process)}, "
        f"seed {study.seed}."
    )
    workers = (
        cluster_executor(options.scheduler, study, list(patients.values()))
        if options.scheduler
        else local_executor(study.protocol, len(patients) * study.protocol.ensemble.samples)
    )
    with workers as executor:
        enrolments = [EnrolTask(study, assessor, name, path) for name, path in patients.items()]
        study = replace(
            study, members=registered(study, run_all(executor, enrolments, "Full CTs", progress))
        )
        studies.save_study(study)
        if options.enrol_only:
            return study
        _reconstruct(study, assessor, patients, options, executor, progress)
        records = _measured(study, assessor, patients, executor, progress)
    return _finished(study, records)


def _reconstruct(
    study: Study,
    assessor: Assessor,
    patients: dict[str, Path],
    options: Options,
    executor: Executor,
    progress: Progress,
) -> None:
    if study.protocol.reconstruction.method == EXTERNAL:
        return
    device = options.device if options.scheduler else choose_device(options.device).name
    tasks = [
        task
        for m in study.in_state(studies.INCLUDED)
        for task in reconstruct_tasks(
            study.samples(m.digest),
            range(1, m.samples + 1),
            assessor,
            study.seed,
            device,
            patients[m.name],
        )
    ]
    if options.scheduler or device == "cpu":
        run_all(executor, tasks, "Reconstructions", progress)
    else:
        reconstruct_here(tasks, progress)


def _sample_tasks(
    study: Study, assessor: Assessor, member: Member, path: Path
) -> list[Callable[[], Record]]:
    folder, numbers = study.samples(member.digest), range(1, member.samples + 1)
    if study.protocol.reconstruction.method == EXTERNAL:
        exports = ready_exports(path, study.protocol)
        return [ReadyTask(folder, number, assessor, exports[number]) for number in numbers]
    return [SampleTask(folder, number, assessor) for number in numbers]


def _measured(
    study: Study,
    assessor: Assessor,
    patients: dict[str, Path],
    executor: Executor,
    progress: Progress,
) -> dict[str, dict[int, Record]]:
    """Each included patient's records, by their name and then by sample number."""
    members = study.in_state(studies.INCLUDED)
    tasks = [task for m in members for task in _sample_tasks(study, assessor, m, patients[m.name])]
    outcomes = iter(run_all(executor, tasks, "Samples", progress))
    ensembles = []
    for member in members:
        folder = study.samples(member.digest)
        records = {TRUTH: folder.record(TRUTH) or Record()}
        records |= {number: next(outcomes) for number in range(1, member.samples + 1)}
        ensembles.append(partial(assessor.with_distances, folder, records))
    completed = run_all(
        executor, ensembles, "Ensembles", progress if assessor.ensemble_metrics else silent
    )
    return {member.name: records for member, records in zip(members, completed, strict=True)}


def _finished(study: Study, records: dict[str, dict[int, Record]]) -> Study:
    members, table = [], {}
    for member in study.members:
        if member.state == studies.INCLUDED:
            own = records[member.name]
            refusals = [f"Sample {n}: {r.refusal}" for n, r in own.items() if r.refusal]
            if refusals:
                member = replace(member, state=studies.EXCLUDED_BY_RULE, reason=refusals[0])
            else:
                samples = {n: record.values for n, record in own.items() if n != TRUTH}
                member = replace(member, traits=typical([own[n].traits for n in samples]))
                table[member.name] = Rows(own[TRUTH].values, samples)
        if member.state != studies.INCLUDED and member.digest:
            study.log(f"Patient {member.digest[:16]}: {member.state}. {member.reason}")
        elif member.state != studies.INCLUDED:
            # Its reason names a file, and so perhaps the patient.
            study.log(f"An unreadable or repeated patient: {member.state}. See study.json.")
        members.append(member)
    write_table(study.folder / studies.TABLE, list(study.protocol.metrics), table)
    study = replace(study, members=members, complete=True)
    studies.save_study(study)
    study.log(f"Finished with {len(table)} patients included.")
    if not table:
        reasons = " ".join(f"{member.name}: {member.reason}" for member in members[:5])
        raise UserError(f"No patient could be included. {reasons}")
    return study
