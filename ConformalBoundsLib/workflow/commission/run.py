"""Commissioning: measuring every patient's truth and samples into a study. It can resume."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.tables.files import write_table
from ConformalBoundsLib.metrics.functions import functions_for
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.calibration.reasons import refusals_in_words, without_repeats
from ConformalBoundsLib.workflow.commission.enrolment import (
    EnrolTask,
    find_patients,
    registered,
    without_repeated_cts,
)
from ConformalBoundsLib.workflow.commission.replacing import (
    discard_outdated,
    loss_by_patients,
    loss_by_settings,
)
from ConformalBoundsLib.workflow.commission.study_settings import (
    Options,
    planned_study,
    with_metrics,
)
from ConformalBoundsLib.workflow.commission.survey import Offer, survey
from ConformalBoundsLib.workflow.execution.cluster import cluster_executor
from ConformalBoundsLib.workflow.execution.devices import choose_device
from ConformalBoundsLib.workflow.execution.local import local_executor, run_all
from ConformalBoundsLib.workflow.folders import study as studies
from ConformalBoundsLib.workflow.folders.output_kinds import STUDY
from ConformalBoundsLib.workflow.folders.samples import Measurements, from_samples, rows_of
from ConformalBoundsLib.workflow.folders.staging import Output, claimed
from ConformalBoundsLib.workflow.folders.study import Member, Study
from ConformalBoundsLib.workflow.pipeline.external import ready_exports
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.tasks import (
    ReadyTask,
    SampleTask,
    reconstruct_here,
    reconstruct_tasks,
)
from ConformalBoundsLib.workflow.protocol.fingerprint import fingerprint


@dataclass(frozen=True)
class _Run:
    patients: dict[str, Path]
    options: Options
    measurer: Measurer
    executor: Executor
    progress: Progress


def commission(cohort: Path, out: Output, options: Options, progress: Progress = silent) -> Study:
    """Finished work is replaced only after the new settings have worked on one patient."""
    out = replace(out, path=out.path.absolute())  # a cluster's workers have other working folders
    patients = find_patients(cohort.absolute(), out.path)
    with claimed(out.path, STUDY) as scratch:
        earlier = studies.load_study(out.path) if input_kind(out.path) == Input.STUDY else None
        planned = planned_study(out, earlier, patients, options)
        protocol = with_metrics(planned.protocol, options.added_metrics)
        functions = functions_for(protocol.metrics, options.functions)
        planned = replace(planned, functions_digest=functions.digest if functions else None)
        study = replace(planned, protocol=protocol)
        if loss := earlier and loss_by_settings(earlier, study):
            out.check_may_replace(loss)
        workers = (
            cluster_executor(options.scheduler, protocol, list(patients.values()), scratch)
            if options.scheduler
            else local_executor(protocol, len(patients) * protocol.ensemble.samples)
        )
        with workers as executor:
            measurer = Measurer(protocol, functions, out.replace, options.device)
            run = _Run(patients, options, measurer, executor, progress)
            tasks = [partial(survey, study, name, path) for name, path in patients.items()]
            offers = without_repeated_cts(study, run_all(executor, tasks, "Patients", progress))
            if loss := loss or loss_by_patients(study, offers):
                out.check_may_replace(loss)
                _try_out(run, replace(study, folder=scratch, members=[]), offers)
            if earlier is None or discard_outdated(earlier, study, offers):
                # Added metrics wait for enrolment, so one that cannot be measured does not stay.
                studies.save_study(replace(planned, complete=False))
                earlier = None
            return _completed(run, earlier, study, offers)


def _try_out(run: _Run, trial: Study, offers: list[Offer]) -> None:
    """Take one patient through every step, in a folder that is thrown away."""
    quiet = replace(run, progress=silent, options=replace(run.options, enrol_only=False))
    tried = []
    run.progress("Trial of the settings", 0, 1)
    for offer in offers:
        study = _enrolled(quiet, trial, [offer])
        tried += _judged(study, _records(quiet, study))
        if tried[-1].state == studies.INCLUDED:
            break
    _check_someone_is_included(tried)
    run.progress("Trial of the settings", 1, 1)


def _enrolled(run: _Run, study: Study, offers: list[Offer]) -> Study:
    tasks = [EnrolTask(study, run.measurer, offer, run.options.enrol_only) for offer in offers]
    members = registered(study, run_all(run.executor, tasks, "Full CTs", run.progress))
    return replace(study, members=members, complete=False)


def _completed(run: _Run, unchanged: Study | None, study: Study, offers: list[Offer]) -> Study:
    study = _enrolled(run, study, offers)
    if run.options.enrol_only and unchanged and _has_same_work(unchanged, study):
        return unchanged
    studies.save_study(study)
    study.log(
        f"Enrolled {len(study.in_state(studies.INCLUDED))} of {len(offers)} patients, "
        f"fingerprint {fingerprint(study.process)}, seed {study.seed}."
    )
    return study if run.options.enrol_only else _finished(study, _records(run, study))


def _has_same_work(earlier: Study, study: Study) -> bool:
    """Whether a preview changes nothing, so that a finished study stays finished."""

    def work(own: Study) -> object:
        sampled = (studies.INCLUDED, studies.EXCLUDED_BY_RULE)
        standings = [(m.name, m.digest, m.state in sampled) for m in own.members]
        return own.protocol, own.exclusions, standings

    return earlier.complete and work(earlier) == work(study)


def _records(run: _Run, study: Study) -> dict[str, dict[ImageKey, Measurements]]:
    """Each included patient's records, by their name and then by sample number."""
    if not study.protocol.brings_samples:
        _reconstruct(run, study)
    measurer, members = run.measurer, study.in_state(studies.INCLUDED)
    tasks = [task for member in members for task in _sample_tasks(run, study, member)]
    outcomes = iter(run_all(run.executor, tasks, "Samples", run.progress))
    ensembles = []
    for member in members:
        folder = study.samples(member.digest)
        records: dict[ImageKey, Measurements] = {}
        records[Role.TRUTH] = folder.record(Role.TRUTH) or Measurements()
        records |= {number: next(outcomes) for number in range(1, member.samples + 1)}
        ensembles.append(partial(measurer.with_distances, folder, records))
    progress = run.progress if measurer.ensemble_metrics else silent
    completed = run_all(run.executor, ensembles, "Ensembles", progress)
    return {member.name: records for member, records in zip(members, completed, strict=True)}


def _reconstruct(run: _Run, study: Study) -> None:
    tasks = [
        task
        for m in study.in_state(studies.INCLUDED)
        for task in reconstruct_tasks(
            study.samples(m.digest),
            range(1, m.samples + 1),
            run.measurer,
            study.seed,
            run.patients[m.name],
        )
    ]
    if run.options.scheduler or choose_device(run.options.device).name == "cpu":
        run_all(run.executor, tasks, "Reconstructions", run.progress)
    else:
        for folder, number, image in reconstruct_here(tasks, run.progress):
            write_image(folder.image(number), image, sample=number)


def _sample_tasks(run: _Run, study: Study, member: Member) -> list[Callable[[], Measurements]]:
    folder, numbers = study.samples(member.digest), range(1, member.samples + 1)
    measurer = replace(run.measurer, keeps_files=False)  # they can be made again from the image
    if study.protocol.brings_samples:
        exports = ready_exports(run.patients[member.name], study.protocol)
        return [ReadyTask(folder, number, measurer, exports[number]) for number in numbers]
    return [SampleTask(folder, number, measurer) for number in numbers]


def _judged(study: Study, records: dict[str, dict[ImageKey, Measurements]]) -> list[Member]:
    """The members, with those excluded whose samples the automatic rule refused."""

    def judged(member: Member) -> Member:
        own = records[member.name]
        if refusals := [f"Sample {n}: {r.refusal}" for n, r in own.items() if r.refusal]:
            return replace(member, state=studies.EXCLUDED_BY_RULE, reason=refusals[0])
        if not rows_of(own).truth:
            reason = "The scan is too short, or a lung is missing, for every metric."
            return replace(member, state=studies.EXCLUDED_BY_RULE, reason=reason)
        found = from_samples(own)
        notes = [*member.notes, *refusals_in_words(found.missing), *found.doubts]
        return replace(member, traits=found.traits, notes=without_repeats(notes))

    return [judged(m) if m.state == studies.INCLUDED else m for m in study.members]


def _check_someone_is_included(members: list[Member]) -> None:
    if all(member.state != studies.INCLUDED for member in members):
        reasons = " ".join(f"{member.name}: {member.reason}" for member in members[:5])
        raise UserError(f"No patient could be included. {reasons}")


def _finished(study: Study, records: dict[str, dict[ImageKey, Measurements]]) -> Study:
    study, table = replace(study, members=_judged(study, records), complete=True), {}
    # In the order of their codes, because the order of their names would say something about them.
    for member in sorted(study.members, key=lambda member: member.code):
        if member.state == studies.INCLUDED:
            table[member.code] = rows_of(records[member.name])
        else:
            study.log(f"{member.code or 'A patient'}: {member.state}. See {studies.MANIFEST}.")
    write_table(study.folder / studies.TABLE, list(study.protocol.metrics), table)
    studies.save_study(study)
    study.log(f"Finished with {len(table)} patients included.")
    _check_someone_is_included(study.members)
    return study
