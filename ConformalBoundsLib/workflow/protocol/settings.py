"""A protocol: every setting that shapes a sample's metrics."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, make_dataclass, replace
from typing import Any, Literal

from ConformalBoundsLib.anatomy.names import planned_name, same_name
from ConformalBoundsLib.ct.geometry import MOST_VIEWS, WATER_PER_MM, Noise
from ConformalBoundsLib.ct.scanner.imager import Imager
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.settings import from_mapping, suggestion
from ConformalBoundsLib.metrics.names import parse_metric, tidied, unit_of, unknown_metric
from ConformalBoundsLib.workflow.protocol import stages
from ConformalBoundsLib.workflow.protocol.defaults import default_limits, default_metrics
from ConformalBoundsLib.workflow.protocol.fingerprint import Process, older_values, process_of
from ConformalBoundsLib.workflow.protocol.limits import parse_limits
from ConformalBoundsLib.workflow.protocol.stages import Stage

MOST_SAMPLES = 200
EXTERNAL = "external"  # in place of a stage whose output comes with each reconstruction
NOT_FINGERPRINTED = ("metrics", "limits", "scales")
SCALES_BY_UNIT = {"cc": 50.0, "%": 1.0, "Gy": 0.5, "HU": 10.0, "mm": 2.0}


def _require_between(key: str, values: float | Iterable[float], low: float, high: float) -> None:
    if not all(low <= v <= high for v in (values if isinstance(values, Iterable) else [values])):
        raise UserError(
            f"The protocol's {key} is {values}. It must be between {low:g} and {high:g}."
        )


def _require_known(key: str, name: str, names: Iterable[str]) -> None:
    if name not in (*names, EXTERNAL):
        raise UserError(f"The protocol's {key} cannot be '{name}'. {suggestion(name, names)}")


def _with_defaults(key: str, given: dict[str, Any], stage: Stage | None) -> dict[str, Any]:
    """A stage's own settings, checked against those that it declares."""
    defaults = stage.settings if stage else {}
    declared = make_dataclass(key, [(name, type(value)) for name, value in defaults.items()])
    return vars(from_mapping(declared(**defaults), given, "the protocol", f"{key}."))


@dataclass(frozen=True)
class ScanSettings:
    views: int = 50
    arc_deg: float = 360.0
    start_deg: float = 0.0
    angles: Literal["even", "random"] = "even"
    source_to_isocentre_mm: float = 1000.0
    source_to_detector_mm: float = 1500.0
    detector_pixels: tuple[int, int] = (192, 160)
    pixel_mm: tuple[float, float] = (4.21875, 4.21875)
    detector_offset_mm: tuple[float, float] = (0.0, 0.0)
    water_per_mm: float = WATER_PER_MM
    simulator: Literal["embedded", "tigre"] = "embedded"

    def __post_init__(self) -> None:
        _require_between("scan.views", self.views, 3, MOST_VIEWS)
        _require_between("scan.water_per_mm", self.water_per_mm, 0.01, 0.05)
        _require_between("scan.arc_deg", self.arc_deg, 90, 360)
        _require_between("scan.source_to_isocentre_mm", self.source_to_isocentre_mm, 400, 5000)
        _require_between(
            "scan.source_to_detector_mm",
            self.source_to_detector_mm,
            self.source_to_isocentre_mm,
            8000,
        )
        _require_between("scan.detector_pixels", self.detector_pixels, 16, 4096)
        _require_between("scan.pixel_mm", self.pixel_mm, 0.05, 30)
        _require_between("scan.detector_offset_mm", self.detector_offset_mm, -500, 500)


@dataclass(frozen=True)
class ReconstructionSettings:
    method: str = "naf"
    voxel_mm: float = 3.0
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_known("reconstruction.method", self.method, stages.RECONSTRUCTORS)
        _require_between("reconstruction.voxel_mm", self.voxel_mm, 1, 12)
        self.own_settings()

    def own_settings(self) -> dict[str, Any]:
        stage = stages.RECONSTRUCTORS.get(self.method)
        return _with_defaults("reconstruction.settings", self.settings, stage)


@dataclass(frozen=True)
class EnsembleSettings:
    kind: Literal["single-scan", "repeat-scan"] = "single-scan"
    samples: int = 10

    def __post_init__(self) -> None:
        _require_between("ensemble.samples", self.samples, 1, MOST_SAMPLES)


@dataclass(frozen=True)
class AnatomySettings:
    """`names` lists, for a structure, what this clinic calls it."""

    segmenter: str = "embedded"
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_known("anatomy.segmenter", self.segmenter, stages.SEGMENTERS)
        self.own_settings()

    @property
    def stage(self) -> Stage:
        """Where contours come from outside, a plan is still laid on the embedded segmenter's."""
        return stages.SEGMENTERS.get(self.segmenter, stages.SEGMENTERS["embedded"])

    def own_settings(self) -> dict[str, Any]:
        return _with_defaults("anatomy.settings", self.settings, self.stage)


@dataclass(frozen=True)
class TruthSettings:
    """The cohort's files decide this: full CTs, or full scans alone."""

    source: Literal["full-ct", "full-scan"] = "full-ct"

    @property
    def is_full_scan(self) -> bool:
        return self.source == "full-scan"

    @property
    def noun(self) -> str:
        return "full scan" if self.is_full_scan else "full CT"


@dataclass(frozen=True)
class Protocol:
    """The defaults are the `standard` preset."""

    metrics: tuple[str, ...] = default_metrics(DoseSettings())
    limits: tuple[str, ...] = default_limits(DoseSettings(), metrics)
    scales: dict[str, float] = field(default_factory=dict)
    scan: ScanSettings = field(default_factory=ScanSettings)
    imager: Imager = field(default_factory=Imager)
    noise: Noise = field(default_factory=Noise)
    reconstruction: ReconstructionSettings = field(default_factory=ReconstructionSettings)
    ensemble: EnsembleSettings = field(default_factory=EnsembleSettings)
    anatomy: AnatomySettings = field(default_factory=AnatomySettings)
    dose: DoseSettings = field(default_factory=DoseSettings)
    truth: TruthSettings = field(default_factory=TruthSettings)

    def __post_init__(self) -> None:
        _require_between("noise.relative", self.noise.relative, 0, 0.3)
        _require_between("noise.photons", self.noise.photons, 100, 1e9)
        _require_known("dose.source", self.dose.source, stages.DOSE_SOURCES)
        if not self.imager.name and self.imager != Imager():
            raise UserError(
                "The protocol has settings under [imager], but names no imager. "
                'Start it with a preset, as in: preset = "varian-truebeam"'
            )
        if not self.metrics:
            raise UserError("The protocol has no metrics. Name at least one.")
        names = tuple(dict.fromkeys(str(parse_metric(name)) for name in self.metrics))
        object.__setattr__(self, "metrics", names)
        parse_limits(self.limits, self.metrics)
        _require_between("scales", list(self.scales.values()), 1e-9, 1e9)

    def scales_of(self, metrics: Collection[str]) -> dict[str, float]:
        """The divisor of each metric's score in a joint promise."""
        scales = {metric: SCALES_BY_UNIT.get(unit_of(metric), 1.0) for metric in metrics}
        for name, scale in self.scales.items():
            if metric := same_name(tidied(name), metrics):
                scales[metric] = scale
            elif not same_name(tidied(name), self.metrics):
                problem = f"The protocol has a scale for '{name}', which is no metric."
                raise unknown_metric(problem, metrics)
        return scales

    @property
    def plans_dose(self) -> bool:
        """Whether a metric depends on the side that is planned. A user's function may."""
        uses_dose = any(
            m.needs_dose
            or m.is_function
            or (planned_name(m.structure) and not self.brings_structures)
            for m in map(parse_metric, self.metrics)
        )
        return uses_dose and not (self.brings_dose or self.brings_plan)

    def bytes_to_fit(self, voxels: float, rays: int) -> float:
        """The most that a reconstruction needs, which is `naf`'s. Its network works in slabs."""
        each = 110 if self.ensemble.kind == "single-scan" and self.ensemble.samples > 1 else 70
        return each * voxels + 100 * min(voxels, 12e6) + 24 * rays

    def was_trained_on(self, digests: Collection[str]) -> bool:
        """Whether a network has seen this patient, and so does better on them than on others."""
        used = [self.own_stages.get("reconstruction")]
        used += [] if self.brings_structures else [self.anatomy.stage]
        return any(stage and not stage.trained_on.isdisjoint(digests) for stage in used)

    @property
    def brings_samples(self) -> bool:
        """Whether each patient comes with reconstructions that another program made."""
        return self.reconstruction.method == EXTERNAL

    @property
    def brings_structures(self) -> bool:
        return self.anatomy.segmenter == EXTERNAL

    @property
    def brings_dose(self) -> bool:
        return self.dose.source == EXTERNAL

    @property
    def is_self_contained(self) -> bool:
        """Whether this package measures an image with nothing but the image."""
        has_functions = any(parse_metric(name).is_function for name in self.metrics)
        has_packages = any(stage.package for stage in self.own_stages.values())
        brings_files = self.brings_plan or self.brings_structures or self.brings_dose
        return not (has_functions or has_packages or brings_files)

    @property
    def brings_plan(self) -> bool:
        """Whether each patient comes with an RTPLAN, which is recalculated on every image."""
        return self.dose.source == stages.OWN_PLAN

    def with_own_plan(self) -> "Protocol":
        return replace(self, dose=replace(self.dose, source=stages.OWN_PLAN))

    def bringing(self, structures: bool, dose: bool) -> "Protocol":
        """For patients who bring their samples, and perhaps their structures and dose."""
        changes = {"reconstruction": {"method": EXTERNAL, "settings": {}}}
        changes |= {"anatomy": {"segmenter": EXTERNAL, "settings": {}}} if structures else {}
        return revised(self, changes | ({"dose": {"source": EXTERNAL}} if dose else {}))

    @property
    def own_stages(self) -> dict[str, Stage]:
        """The stages that this program runs, by their names in the fingerprint."""
        named = {
            "reconstruction": stages.RECONSTRUCTORS.get(self.reconstruction.method),
            "segmentation": self.anatomy.stage,
            "dose": stages.DOSE_SOURCES.get(self.dose.source),
        }
        return {name: stage for name, stage in named.items() if stage}

    def stage(self, name: str) -> Stage:
        if name not in self.own_stages:
            raise UserError(
                f"The protocol marks the {name} as external, and it was not given. "
                "Use another protocol."
            )
        return self.own_stages[name]

    def process(self) -> Process:
        sections = {k: v for k, v in asdict(self).items() if k not in NOT_FINGERPRINTED}
        sections["reconstruction"]["settings"] = self.reconstruction.own_settings()
        sections["anatomy"]["settings"] = self.anatomy.own_settings()
        used = self.own_stages
        sections["revision"] = {name: stage.revision for name, stage in used.items()} | {
            "simulation": stages.SIMULATION_REVISION,
            "correction": stages.CORRECTION_REVISION,
            "measuring": stages.MEASURING_REVISION,
        }
        if self.brings_structures or self.brings_dose:
            sections["revision"]["given_files"] = stages.GIVEN_FILES_REVISION
        if self.imager.name:
            sections["revision"]["imager"] = stages.IMAGER_REVISION
        else:
            del sections["imager"]
        sections["weights"] = {name: stage.weights_digest for name, stage in used.items()}
        sections["version"] = {s.package: s.package_version for s in used.values() if s.package}
        return process_of(sections)


def stored_protocol(content: Mapping[str, Any], source: str) -> Protocol:
    """A study's or a calibration's protocol. A key that it lacks gets its older value."""
    older = {name: own for name in vars(Protocol()) if (own := older_values(name))}
    return from_mapping(from_mapping(Protocol(), older, source), content, source)


def revised(base: Protocol, changes: Mapping[str, Any], source: str = "the protocol") -> Protocol:
    """A protocol with some settings changed.

    Default metrics and limits follow the new dose settings. Metrics that were added to them stay.
    """
    changes = {key.lower(): value for key, value in changes.items()}
    limits = changes.pop("limits", None)
    protocol = from_mapping(replace(base, limits=()), changes, source)
    defaults = default_metrics(base.dose)
    if "metrics" not in changes and base.metrics[: len(defaults)] == defaults:
        added = base.metrics[len(defaults) :]
        protocol = replace(protocol, metrics=(*default_metrics(protocol.dose), *added))
    if limits is None:
        were_default = base.limits == default_limits(base.dose, base.metrics)
        limits = default_limits(protocol.dose, protocol.metrics) if were_default else base.limits
    return from_mapping(protocol, {"limits": limits}, source)
