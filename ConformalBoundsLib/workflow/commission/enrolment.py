"""Finding a cohort's patients, and deciding from the full CT alone who joins the study."""

import shutil
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ConformalBoundsLib.anatomy.structures import LUNGS
from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.filters import quantile_mm
from ConformalBoundsLib.formats.files import visible_entries
from ConformalBoundsLib.formats.images import read_full_ct
from ConformalBoundsLib.formats.roles import Role
from ConformalBoundsLib.formats.scans.folder import write_scan
from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.formats.volume_files import is_volume_file, stem
from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
from ConformalBoundsLib.workflow.calibration.reasons import refusals_in_words
from ConformalBoundsLib.workflow.commission.full_scans import truth_image
from ConformalBoundsLib.workflow.commission.resume import discard_damaged
from ConformalBoundsLib.workflow.commission.survey import Offer, scan_beside_ct
from ConformalBoundsLib.workflow.folders.identity import is_same_person
from ConformalBoundsLib.workflow.folders.samples import Measurements, SampleFolder
from ConformalBoundsLib.workflow.folders.study import (
    EXCLUDED_BY_RULE,
    EXCLUDED_ON_FULL_CT,
    INCLUDED,
    REMOVED_LATER,
    Member,
    Study,
)
from ConformalBoundsLib.workflow.pipeline.external import ready_exports
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import treated_span_mm
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.tasks import ReadyTask

LONGEST_LUNGS_MM = 350


def find_patients(cohort: Path, study_folder: Path) -> dict[str, Path]:
    """Each volume file or folder is one patient. Its name is the patient's name."""
    if not cohort.is_dir():
        raise UserError(
            f"There is no folder at {cohort}. "
            "A cohort is a folder with a CT or a full scan of each patient."
        )
    entries = [
        path
        for path in visible_entries(cohort)
        if is_volume_file(path) or (path.is_dir() and path.resolve() != study_folder.resolve())
    ]
    if not entries:
        raise UserError(
            f"{cohort} holds no patients. Put a volume file or a folder in it for each."
        )
    names = [stem(path).strip() for path in entries]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UserError(f"{cohort} holds {count} patients named {name}. Keep one, or rename them.")
    return dict(zip(names, entries, strict=True))


def _earlier_first(study: Study, members: list[Member]) -> list[Member]:
    """Sort the study's own members first, so that they are kept when a patient repeats."""
    known = {(m.name, m.digest) for m in study.members if m.state != EXCLUDED_ON_FULL_CT}
    return sorted(members, key=lambda member: (member.name, member.digest) not in known)


def without_repeated_cts(study: Study, offers: list[Offer]) -> list[Offer]:
    first_with: dict[str, str] = {}
    for member in _earlier_first(study, [offer.member for offer in offers]):
        first_with.setdefault(member.digest, member.name)

    def checked(offer: Offer) -> Offer:
        name, first = offer.member.name, first_with[offer.member.digest]
        if not offer.member.digest or name == first:
            return offer
        reason = f"Their CT is the same as that of {first}."
        return Offer(Member(name, "", EXCLUDED_ON_FULL_CT, reason), offer.path)

    return list(map(checked, offers))


@dataclass(frozen=True)
class EnrolTask:
    """Measure a patient's truth and, unless this is a preview, put their scan in the study."""

    study: Study
    measurer: Measurer
    offer: Offer
    is_preview: bool = False

    def __call__(self) -> Member:
        member = self.offer.member
        if not member.digest:
            return member
        if self.study.protocol.was_trained_on([member.digest]):
            reason = "A network was trained on their CT. They would make intervals too short."
            return Member(member.name, member.digest, EXCLUDED_ON_FULL_CT, reason)
        folder = self.study.samples(member.digest)
        discard_damaged(folder, member.samples, self.measurer)
        if self.offer.treatment:
            self.offer.treatment.copy_into(folder.treatment)
        else:
            shutil.rmtree(folder.treatment, ignore_errors=True)
        if self.study.protocol.brings_samples:
            export = ready_exports(self.offer.path, self.study.protocol)[Role.TRUTH]
            truth = ReadyTask(folder, Role.TRUTH, self.measurer, export)()
        else:
            truth = self._truth_and_scan(folder)
        if truth.refusal:
            return Member(member.name, member.digest, EXCLUDED_ON_FULL_CT, truth.refusal)
        short = refusals_in_words(truth.missing)
        notes = [*member.notes, *truth.notes, *truth.doubts, *(short or self._too_short(folder))]
        notes += OwnPlan(**truth.own_plan).comparison if truth.own_plan else []
        return replace(member, notes=notes)

    def _too_short(self, folder: SampleFolder) -> list[str]:
        """A warning, before any sample is made, if the lungs are longer than the scan."""
        imaged_mm, file = self.offer.imaged_mm, folder.shares(Role.TRUTH)
        lungs = (
            read_shares(file).get(LUNGS) if imaged_mm < LONGEST_LUNGS_MM and file.exists() else None
        )
        if lungs is None:
            return []
        low, high = (quantile_mm(lungs.values, lungs.grid, 2, level) for level in (0.005, 0.995))
        if high - low <= imaged_mm:
            return []
        return [
            f"Their lungs are {(high - low) / 10:.0f} cm long, and the scan images "
            f"{imaged_mm / 10:.0f} cm. "
            "Metrics of the lungs and of dose may be refused. Scan one more station."
        ]

    def _truth_and_scan(self, folder: SampleFolder) -> Measurements:
        from ConformalBoundsLib.workflow.pipeline.measured_scan import open_scan
        from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan

        study, offer, measurer, protocol = (
            self.study,
            self.offer,
            self.measurer,
            self.study.protocol,
        )
        ct = cache(lambda: read_full_ct(offer.path))
        opened = cache(lambda: open_scan(offer.path, protocol))

        def image() -> PatientData:
            if protocol.truth.is_full_scan:
                return truth_image(folder, opened().whole, protocol, study.seed, measurer.device)
            return PatientData(ct().volume, identity=ct().identity)

        def scan() -> Scan:
            if protocol.truth.is_full_scan:
                return opened().scan
            own, _ = scan_beside_ct(offer.path, protocol)
            span_mm = treated_span_mm(folder, ct().identity, protocol)
            return own or simulate_scan(ct(), protocol, study.seed, span_mm=span_mm)

        truth = measurer.stored(folder, Role.TRUTH, offer.place)
        truth = truth or measurer.measure_into(folder, Role.TRUTH, image(), offer.place)
        is_wanted = not (self.is_preview or truth.refusal or offer.member.name in study.exclusions)
        if is_wanted and not folder.scan.exists():
            write_scan(folder.scan, scan())
        return truth


def _repetition(member: Member, others: list[Member]) -> str | None:
    for other in others:
        if is_same_person(member.person, other.person):
            return f"They have the patient ID of {other.name}, and a patient may count once."
        if set(member.other_digests) & {other.digest, *other.other_digests}:
            return f"Their scan or their first sample is the same as that of {other.name}."
    return None


def registered(study: Study, offered: list[Member]) -> list[Member]:
    """Each patient once. One who left after their samples were measured stays listed."""
    by_name = {member.name: member for member in offered}
    included: list[Member] = []
    for member in _earlier_first(study, offered):
        if member.state != INCLUDED:
            continue
        if member.name in study.exclusions:
            seen = study.samples(member.digest).has_measured_samples()
            by_name[member.name] = replace(
                member,
                state=REMOVED_LATER if seen else EXCLUDED_ON_FULL_CT,
                reason=study.exclusions[member.name],
            )
        elif reason := _repetition(member, included):
            by_name[member.name] = Member(member.name, "", EXCLUDED_ON_FULL_CT, reason)
        else:
            included.append(member)
    members = list(by_name.values())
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
