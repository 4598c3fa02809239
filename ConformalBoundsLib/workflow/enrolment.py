"""Who is in a cohort folder, and who may join the study, judged on the full CT alone."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import visible_entries
from ConformalBoundsLib.formats.images import read_full_ct
from ConformalBoundsLib.formats.scans import GEOMETRY, is_scan, read_scan, write_scan
from ConformalBoundsLib.formats.volume_files import is_volume_file, stem
from ConformalBoundsLib.workflow.assessment import Assessor
from ConformalBoundsLib.workflow.findings import Given, read_given
from ConformalBoundsLib.workflow.identity import person
from ConformalBoundsLib.workflow.matching import check_scan
from ConformalBoundsLib.workflow.ready import ready_exports
from ConformalBoundsLib.workflow.resuming import Stage, discard
from ConformalBoundsLib.workflow.samples import TRUTH
from ConformalBoundsLib.workflow.stages import EXTERNAL
from ConformalBoundsLib.workflow.study import (
    EXCLUDED_BY_RULE,
    EXCLUDED_ON_FULL_CT,
    INCLUDED,
    REMOVED_LATER,
    Member,
    Study,
)
from ConformalBoundsLib.workflow.tasks import ReadyTask


def find_patients(cohort: Path, study_folder: Path) -> dict[str, Path]:
    """Each volume file and each folder is one patient, and gives them their name."""
    if not cohort.is_dir():
        raise UserError(
            f"There is no folder at {cohort}. A cohort is a folder with one CT for each patient."
        )
    entries = [
        path
        for path in visible_entries(cohort)
        if is_volume_file(path) or (path.is_dir() and path.resolve() != study_folder.resolve())
    ]
    if not entries:
        raise UserError(
            f"{cohort} holds no patients. Put one volume file or DICOM folder in it for each."
        )
    names = [stem(path).strip() for path in entries]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UserError(f"{cohort} holds {count} patients named {name}. Keep one, or rename them.")
    return dict(zip(names, entries, strict=True))


@dataclass(frozen=True)
class EnrolTask:
    """Measure a patient's truth, and put their scan in the study."""

    study: Study
    assessor: Assessor
    name: str
    path: Path

    def __call__(self) -> Member:
        if self.study.protocol.reconstruction.method == EXTERNAL:
            return self._with_ready_samples()
        return self._with_a_scan()

    def _with_ready_samples(self) -> Member:
        exports = ready_exports(self.path, self.study.protocol)
        digest, first_sample = (read_given(exports[number]).digest() for number in (TRUTH, 1))
        truth = ReadyTask(self.study.samples(digest), TRUTH, self.assessor, exports[TRUTH])()
        if truth.refusal:
            return Member(self.name, digest, EXCLUDED_ON_FULL_CT, truth.refusal)
        return Member(
            self.name,
            digest,
            samples=len(exports) - 1,
            scan="unknown",
            other_digests=sorted({first_sample} - {digest}),
            notes=truth.notes + truth.doubts,
        )

    def _with_a_scan(self) -> Member:
        from ConformalBoundsLib.workflow.acquisition import scan_digest, simulate_scan

        protocol = self.study.protocol
        try:
            ct = read_full_ct(self.path)
        except UserError as error:
            return Member(self.name, "", EXCLUDED_ON_FULL_CT, str(error))
        digest = ct.volume.digest()
        folder = self.study.samples(digest)
        # The digest is of the voxels alone, and a corrected header moves them.
        place = np.round([*ct.volume.grid.spacing_mm, *ct.volume.grid.origin_mm], 3)
        source, earlier = " ".join(map(str, place + 0)), folder.record(TRUTH)
        if earlier and earlier.source != source:
            discard(folder, set(Stage))
        truth = self.assessor.stored(folder, TRUTH, source) or self.assessor.assess_into(
            folder, TRUTH, Given(ct.volume), source
        )
        if truth.refusal:
            return Member(self.name, digest, EXCLUDED_ON_FULL_CT, truth.refusal)

        own = self._own_scan()
        if (folder.scan / GEOMETRY).exists() and not _is_same(read_scan(folder.scan), own):
            discard(folder, {Stage.SCANS})
        if not (folder.scan / GEOMETRY).exists():
            write_scan(folder.scan, own or simulate_scan(ct, protocol, self.study.seed))
        return Member(
            self.name,
            digest,
            samples=protocol.ensemble.samples,
            scan="measured" if own else "simulated",
            other_digests=[scan_digest(own)] if own else [],
            person=person(ct.identity),
            notes=truth.notes + truth.doubts,
        )

    def _own_scan(self) -> Scan | None:
        """The measured scan that a patient's folder may hold beside the full CT."""
        from ConformalBoundsLib.ct.plausibility import check_fit

        folders = (
            [path for path in visible_entries(self.path) if is_scan(path)]
            if self.path.is_dir()
            else []
        )
        try:
            if len(folders) > 1:
                raise UserError("Their folder holds more than one scan. Keep one.")
            scan = read_scan(folders[0], self.study.protocol.scan.water_per_mm) if folders else None
            if scan is None or scan.simulated:
                return None
            check_scan(scan, self.study.protocol)
            check_fit(scan)
        except UserError as error:
            raise UserError(f"Patient {self.name}: {error}") from error
        return replace(scan, source_digest=None)


def _is_same(stored: Scan, own: Scan | None) -> bool:
    if own is None or stored.projections.shape != own.projections.shape:
        return own is None and stored.simulated
    pairs = (
        (stored.projections, own.projections),
        (stored.geometry.frames_mm(), own.geometry.frames_mm()),
    )
    return not stored.simulated and all(np.allclose(*pair, atol=1e-4) for pair in pairs)


def registered(study: Study, offered: list[Member]) -> list[Member]:
    """Today's patients, each once, and those who have gone since their samples were measured."""
    first_with: dict[str, Member] = {}
    members = []
    for member in offered:
        if member.digest and first_with.setdefault(member.digest, member) is not member:
            reason = f"Their CT is the same as that of {first_with[member.digest].name}."
            member = Member(member.name, "", EXCLUDED_ON_FULL_CT, reason)
        elif member.state == INCLUDED and member.name in study.exclusions:
            seen = study.samples(member.digest).has_measured_samples()
            member = replace(
                member,
                state=REMOVED_LATER if seen else EXCLUDED_ON_FULL_CT,
                reason=study.exclusions[member.name],
            )
        elif (
            member.state == INCLUDED
            and member.person
            and first_with.setdefault(member.person, member) is not member
        ):
            reason = (
                f"They have the patient ID of {first_with[member.person].name}, "
                "and a patient may count once."
            )
            member = Member(member.name, "", EXCLUDED_ON_FULL_CT, reason)
        members.append(member)
    names = {member.name for member in members if member.state == INCLUDED}
    kept = {member.digest for member in members}
    for old in study.members:
        gone = old.digest not in kept and (old.name not in names or old.state == REMOVED_LATER)
        if gone and old.digest and study.samples(old.digest).has_measured_samples():
            reason = (
                "Their CT has left the cohort. They still count, as the worst case, "
                "until it is put back."
            )
            by_rule = old.state == EXCLUDED_BY_RULE
            members.append(old if by_rule else replace(old, state=REMOVED_LATER, reason=reason))
    return members
