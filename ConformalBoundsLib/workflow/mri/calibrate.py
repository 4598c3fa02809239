"""`mri calibrate`: each subject's losses under a frozen model."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalBoundsLib.conformal.risk import LAMBDAS, loss_curve
from ConformalBoundsLib.errors import MismatchError
from ConformalBoundsLib.formats.kspace.subjects import read_subject, subject_files
from ConformalBoundsLib.mri.networks.model import Estimate
from ConformalBoundsLib.mri.region import region_of
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.folders.identity import person
from ConformalBoundsLib.workflow.mri.calibration import MriCalibration, RiskSettings
from ConformalBoundsLib.workflow.mri.models import Trained
from ConformalBoundsLib.workflow.mri.subjects import by_digest


@dataclass(frozen=True, eq=False)
class Scored:
    """`ratios` is |x − x̂| / error at every pixel, and `region` the pixels that count."""

    subject: Subject
    estimate: Estimate
    reference: Array
    error: Array
    region: Array
    ratios: Array


def scored(trained: Trained, subject: Subject, terms: RiskSettings, seed: int) -> Scored:
    found = trained.estimate(subject, terms.sampling, terms.coils, seed, with_error=True)
    assert found.reference and found.error
    image, reference, error = found.image.values, found.reference.values, found.error.values
    ratios = np.abs(image - reference) / error
    return Scored(subject, found, reference, error, region_of(image, terms.region), ratios)


def scored_subjects(
    trained: Trained, folder: Path, terms: RiskSettings, seed: int, progress: Progress
) -> Iterator[Scored]:
    entries = by_digest(folder, progress)
    paths = [entry.path for entry in entries.values()]
    if seen := [
        entry.path.name
        for digest, entry in entries.items()
        if digest in trained.subjects or trained.people.is_among(entry.person, trained.subjects)
    ]:
        raise MismatchError(
            f"{len(seen)} of these subjects trained the model, such as {seen[0]}, so its errors on "
            "them are too small. Use other subjects."
        )
    for done, path in enumerate(paths):
        progress("Reconstructions", done, len(paths))
        yield scored(trained, read_subject(path), terms, seed)
    progress("Reconstructions", len(paths), len(paths))


def calibrate(
    trained: Trained, folder: Path, terms: RiskSettings, seed: int = 0, progress: Progress = silent
) -> MriCalibration:
    terms.check_count(len(subject_files(folder)))
    losses, persons, kinds, coils, sides = {}, {}, set(), set(), []
    for one in scored_subjects(trained, folder, terms, seed, progress):
        curve = loss_curve(one.ratios[one.region])
        losses[one.subject.digest] = (np.ceil(curve * 1e6) / 1e6).tolist()
        persons[one.subject.digest] = person(one.subject.identity)
        if one.subject.coils:
            coils.add(one.subject.coils)
        kinds.add(one.subject.kspace_kind)
        sides.append(max(one.subject.grid.shape[:2]))
    trained.people.add(persons)
    order = np.random.default_rng(seed).permutation(list(losses)).tolist()
    kspace = kinds.pop() if len(kinds) == 1 else "mixed"
    curves, side_range = [losses[digest] for digest in order], [min(sides), max(sides)]
    return MriCalibration(
        terms, trained.digest, kspace, side_range, order, LAMBDAS.tolist(), curves, sorted(coils)
    )
