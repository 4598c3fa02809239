"""The folders that `mri validate` and `export` write."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ConformalBoundsLib.formats.dicom.export.images import write_mr_series
from ConformalBoundsLib.formats.dicom.export.instances import Labelling, completed
from ConformalBoundsLib.formats.files import Json, JsonFormat, write_text
from ConformalBoundsLib.formats.tables.sheets import write_rows
from ConformalBoundsLib.report import html as page
from ConformalBoundsLib.report.mri import figures
from ConformalBoundsLib.report.mri.wording import headline, statements
from ConformalBoundsLib.report.tables import columns_of
from ConformalBoundsLib.workflow.folders.output_kinds import EXPORT, MRI_VALIDATION, REPORT
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.mri.result import MriResult, write_mr_image
from ConformalBoundsLib.workflow.mri.validate import SPLITS, MriValidation

FORMAT = JsonFormat("MRI validation", 1)
SLICES_NOTE = (
    "The per-slice unit reproduces the paper, and gives no guarantee for patients: one person's "
    "slices are not independent, and here they lie on both sides of a split."
)
QUALITY_NOTE = (
    "Means over subjects. The correlation is of the predicted error with the blurred residual. "
    "Widths are at equal risk, as shares of the mean signal in the region."
)
LESIONS_NOTE = (
    "Discs that are brighter or darker than the tissue by this contrast were put into each "
    "subject's middle slice before it was scanned. The promise does not cover them."
)
MORE_NOTE = "With more calibration subjects like these, the intervals would be shorter:"


def write_validation(folder: Path, found: MriValidation) -> Json:
    splits, terms = [own.as_json() for own in found.splits], found.terms
    quality = {key: found.mean(key) for key in ("psnr_db", "zero_filled_psnr_db", "correlation")}
    own = next(row for row in splits if (row["unit"], row["gamma"]) == ("subject", terms.gamma))
    content = {
        "gamma": terms.gamma,
        "delta": terms.delta,
        "violation_rate": own["violation_rate"],
        **asdict(terms.sampling),
        "coils": terms.coils,
        "subjects": len(found.subjects),
        "simulated": found.mean("simulated") > 0,
        **quality,
        "splits": splits,
        "widths": found.widths,
        "more_subjects": found.more_subjects,
        "lesions": found.lesions,
    }
    summary = (
        f"{len(found.subjects)} "
        f"subjects{', with simulated k-space' if content['simulated'] else ''}; {terms.sampling}; "
        f"region {terms.region}; δ = {terms.delta:g}; {SPLITS:,} random splits. A split violates "
        "the promise when the risk of the rest is above γ, which at most δ of them should."
    )
    parts = [
        page.bullets([summary, SLICES_NOTE]),
        page.table(columns_of(splits)),
        page.picture(figures.risks_figure(found.splits), "Histograms of the risk"),
        page.heading("Quality and width"),
        page.bullets([QUALITY_NOTE]),
        page.table(columns_of([quality])),
        page.table(columns_of(found.widths)),
    ]
    for title, note, rows in (
        ("More subjects", MORE_NOTE, found.more_subjects),
        ("Small lesions", LESIONS_NOTE, found.lesions),
    ):
        if rows:
            parts += [page.heading(title), page.bullets([note]), page.table(columns_of(rows))]
    examples = page.picture(figures.examples_figure(found), "Reconstructions and their errors")
    parts += [page.heading("Examples"), examples]
    write_text(folder / REPORT, page.page("Validation of an MRI model", parts))
    write_rows(folder / "subjects.csv", found.subjects)
    write_rows(folder / "splits.csv", splits)
    FORMAT.write(folder / MRI_VALIDATION.manifest, content)
    return content


def export(result: MriResult, out: Output, form: str) -> list[Path]:
    """Each volume and the report."""
    lines, written = [headline(result), *statements(result)], []
    case = result.case
    identity = completed({"PatientName": case.name[:64], **case.identity}, case.digest)
    with staged(out, EXPORT) as scratch:
        for index, (name, volume) in enumerate(result.volumes().items()):
            written.append(name + {"dicom": "", "nrrd": ".nrrd", "nifti": ".nii.gz"}[form])
            role = f"{name} gamma={result.gamma:g}" + (" NO GUARANTEE" if result.caveats else "")
            if form == "dicom":
                labelling = Labelling(identity, 9001 + index, "", role, " ".join(lines))
                write_mr_series(scratch / name, volume, np.array(case.axes), labelling)
            else:
                write_mr_image(scratch / written[-1], volume, case.axes, role)
        parts = [page.bullets(lines), page.picture(figures.result_figure(result), "The intervals")]
        write_text(scratch / REPORT, page.page(result.case.name, parts))
    return [out.path / name for name in (*written, REPORT)]
