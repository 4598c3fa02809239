"""From an image to its metrics. The full CT and every sample go through this one function."""

from collections.abc import Sequence
from dataclasses import dataclass

from ConformalBoundsLib.anatomy.structures import Segmentation
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.formats.segmentations import write_segmentation
from ConformalBoundsLib.metrics.measuring import Findings, measure
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow import stages
from ConformalBoundsLib.workflow.protocol import Protocol
from ConformalBoundsLib.workflow.samples import Record, SampleFolder


@dataclass(frozen=True, eq=False)
class Assessment:
    segmentation: Segmentation
    record: Record


def assess(image: Volume, protocol: Protocol, metrics: Sequence[str]) -> Assessment:
    parsed = {name: parse_metric(name) for name in metrics}
    segmentation = stages.segmenter(protocol.anatomy.segmenter)(image)
    structures = {
        name: Volume(share, segmentation.grid) for name, share in segmentation.fractions.items()
    }
    findings = Findings(structures, image)
    values = {name: measure(metric, findings) for name, metric in parsed.items()}
    return Assessment(segmentation, Record(values, list(segmentation.notes)))


def stored_record(folder: SampleFolder, number: int, protocol: Protocol) -> Record | None:
    """What an earlier run found, if it measured all that is asked for now."""
    record = folder.record(number)
    return (
        record
        if record and (record.refusal or set(protocol.metrics) <= set(record.values))
        else None
    )


def assess_into(folder: SampleFolder, number: int, image: Volume, protocol: Protocol) -> Record:
    """Store an image's contours and metrics, or the rule's reason for refusing it."""
    try:
        assessment = assess(image, protocol, protocol.metrics)
    except AnatomyError as error:
        record = Record(refusal=str(error))
    else:
        write_segmentation(folder.segmentation(number), assessment.segmentation)
        record = assessment.record
    folder.save_record(number, record)
    return record
