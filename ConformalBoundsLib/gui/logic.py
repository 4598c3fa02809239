"""What the module does, without its panel. It can be driven from Slicer's Python console."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ConformalBoundsLib.anatomy.structures import HEART
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.identity import valid_part
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.gui import application, dicom_database, totalsegmentator
from ConformalBoundsLib.gui.edits import EditWatch, applying_command, edited_pair
from ConformalBoundsLib.gui.jobs import Jobs
from ConformalBoundsLib.gui.review import Review
from ConformalBoundsLib.gui.scene import illustrations, views
from ConformalBoundsLib.gui.scene.input_volume import write_input
from ConformalBoundsLib.gui.scene.layout import IMAGE
from ConformalBoundsLib.gui.scene.nodes import ResultNodes
from ConformalBoundsLib.gui.scene.outlines import Outlines
from ConformalBoundsLib.gui.scene.state import State, load_state, save_state
from ConformalBoundsLib.report.rows import in_order
from ConformalBoundsLib.workflow.calibration.calibration import load_calibration
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.folders.identity import merged
from ConformalBoundsLib.workflow.folders.result import (
    load_result,
    record_review,
    reloaded,
)


class BoundsLogic(Jobs):
    """The CT jobs, and the result that is open."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: ResultNodes | None = None
        self.sample: ImageKey = Role.AS_MEASURED  # that is looked at
        self.shows_steered = False
        self._review: Review | None = None
        self._edits = EditWatch(self._on_edit)
        self._is_editing = False

    @property
    def state(self) -> State:
        return load_state(slicer.mrmlScene)

    def remember(self, **changes: Any) -> None:
        save_state(slicer.mrmlScene, replace(self.state, **changes))

    def bound(
        self,
        source: Any,
        calibration: Path,
        side: str | None,
        identity: Mapping[str, str] | None = None,
        **files: Path,
    ) -> None:
        """Bound a volume node, or the path of any case, and then open the result.

        `files` may name the patient's `plan`, `structures`, `dose` and `registration`.
        """
        self.require_idle()
        loaded = load_calibration(calibration)
        loaded.check_side(side, required="plan" not in files)
        extras = totalsegmentator.prepare_for(loaded.protocol)
        out, identity = self.new_result_folder(), identity or {}
        with self.job_folder() as job:
            if not isinstance(source, Path):
                identity = merged(valid_part(dicom_database.dicom_identity(source)), identity)
                if "PatientID" not in identity:
                    identity = {**valid_part({"PatientName": source.GetName()[:64]}), **identity}
                write_input(source, job / "input.nrrd")
                source = job / "input.nrrd"
            (job / "identity.json").write_text(json.dumps(identity), encoding="utf-8")
            arguments: list[str | Path] = ["bound", calibration.absolute(), source.absolute()]
            arguments += ["--out", out, "--identity", job / "identity.json"]
            arguments += ["--side", side] if side else []
            for option, path in files.items():
                arguments += [f"--{option}", path.absolute()]
            self.run(arguments, lambda _output: self.open(out), job, extras)
            self.forget_result()  # so that its numbers are never read as the new case's
            self.on_changed()

    def edit_contours(self) -> None:
        """Open the as-measured image and its contours in Segment Editor."""
        nodes = self._open_nodes()
        pair = edited_pair(nodes, self.state)
        self._open_review().fill({IMAGE: views.with_contours(nodes, pair)})
        self._is_editing = True
        application.edit_in_segment_editor(*pair, HEART)
        views.show_for_editing(slicer.mrmlScene, pair)

    def apply_edits(self) -> None:
        """Carry the edited contours to every sample, and open the result again."""
        self.require_idle()
        nodes, state, strokes = self._open_nodes(), self.state, self._edits.strokes
        result = reloaded(nodes.result)
        if not (state.out_of_date or result.hand_changes):
            raise UserError(_("No contour has been edited. Press Edit contours first."))
        extras = totalsegmentator.prepare_for(result.calibration.protocol)

        def load(_output: Json) -> None:
            shown = self.state if self.nodes is nodes else state
            self.open(result.folder)
            self.show(shown.metric, shown.alpha, shown.method)
            if self._edits.strokes == strokes:  # else they hold edits that were made meanwhile
                nodes.remove_all()

        with self.job_folder() as job:
            self.run(applying_command(nodes, state, result, job), load, job, extras)

    def load_demo(self, then: Callable[[], object] = lambda: None) -> None:
        def load(made: Json) -> None:
            self.open(Path(made["result"]))
            then()

        self.run(["demo", "--out", application.results_folder() / "Demo"], load)

    def export(
        self,
        out: Path,
        form: str,
        groups: Sequence[str] = (),
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Export the open result at the metric, α and method that are shown."""
        options = ["--out", str(out.absolute()), "--format", form, *(f"--{g}" for g in groups)]
        self.run(["export", *self._shown(), *options], lambda _output: then())

    def open(self, folder: Path) -> ResultNodes:
        """Load a result's folder into the scene, sorted by its first metric that has a limit."""
        result = load_result(folder.absolute())
        answer = result.answer()
        for name in answer.metrics:
            result.steering(name)  # another patient's is refused before the scene changes
        nodes = ResultNodes(slicer.mrmlScene, application.module_logic, result)
        save_state(slicer.mrmlScene, self.state.with_result(result, nodes.token))
        for name in answer.metrics:
            illustrations.add_steered(nodes, name)
        views.orient(slicer.mrmlScene, views.ORIENTATIONS[0])
        outlines = Outlines(nodes, from_folder=True)
        self._adopt(nodes, outlines, in_order(answer)[0], result.alpha, result.method)
        return nodes

    def restore(self) -> None:
        """Take up the result of a scene that was loaded."""
        state = self.state
        if state.token and not (self.nodes and self.nodes.token == state.token):
            result = state.result()
            nodes = ResultNodes(slicer.mrmlScene, application.module_logic, result, state.token)
            outlines = Outlines(nodes, from_folder=False)
            self._adopt(nodes, outlines, state.metric, state.alpha, state.method)

    def show(
        self,
        metric: str,
        alpha: float | None = None,
        method: str | None = None,
        sample: ImageKey = Role.AS_MEASURED,
        steered: bool = False,
    ) -> CaseBounds:
        """Sort the open result by another metric, α or method, and look at a sample.

        No worker runs. `steered` puts the synthetic volumes in the views, if they are up to date.
        """
        nodes, review = self._open_nodes(), self._open_review()
        answer = nodes.result.answer(alpha, method)
        if self._is_editing:
            self._is_editing = False
            application.show_review_layout()
        nodes.show(answer, metric)
        illustrations.label_steered(nodes, answer)
        self.shows_steered = steered and illustrations.has_steered(nodes, answer, metric)
        self.sample = sample
        review.fill(review.contents(answer, metric, sample, self.shows_steered))
        if metric != self.state.metric:
            review.look_at(metric)
        self.remember(metric=metric, alpha=answer.alpha, method=answer.method)
        self.on_changed()
        return answer

    def show_views(self) -> None:
        """Return to the review layout, with each view's own content."""
        application.show_review_layout()
        state = self.state
        self.show(state.metric, state.alpha, state.method, self.sample, self.shows_steered)

    def orient(self, orientation: str) -> None:
        """Axial, Coronal or Sagittal, in all the review's views."""
        views.orient(slicer.mrmlScene, orientation)
        if self._review:
            self._review.fit_to_images()
        self._frame()
        self.on_changed()

    def jump_to_difference(self) -> None:
        """Go to the slice where the two bounds differ most, near the metric's structure."""
        self._open_review().jump_to_difference(self.state.metric)

    def review(self, part: str, accepted: bool, by: str) -> None:
        """Accept or reject the open result's contours or beams."""
        self.require_idle()  # a job may be writing the same result
        nodes, state = self._open_nodes(), self.state
        if accepted:
            self._require_up_to_date()
        nodes.result = record_review(nodes.result, part, accepted, by)
        save_state(slicer.mrmlScene, state.with_files_of(nodes.result))
        self.show(state.metric, state.alpha, state.method, steered=self.shows_steered)

    def load_pixel_wise(self) -> None:
        """Add each voxel's quantiles at the α that is shown, and look at the upper ones."""
        nodes = self._open_nodes()
        upper = illustrations.add_pixel_wise(nodes, self.state.alpha)
        self._open_review().fill({IMAGE: views.Content(upper)})

    def steer(self) -> None:
        """Make synthetic volumes at the ends of the interval that is shown, and look at them."""
        nodes, state = self._open_nodes(), self.state
        extras = totalsegmentator.prepare_for(nodes.result.calibration.protocol)

        def load(_output: Json) -> None:
            if self.nodes is nodes:
                illustrations.add_steered(nodes, state.metric)
                now = self.state
                self.show(now.metric, now.alpha, now.method, steered=True)

        self.run(["steer", *self._shown()], load, extras=extras)

    def _shown(self) -> list[str | Path]:
        """The arguments that name the open result and the interval that is shown."""
        result, state = self._open_nodes().result, self.state
        self._require_up_to_date()
        reloaded(result)
        shown = ["--metric", state.metric, "--alpha", str(state.alpha), "--method", state.method]
        return [result.folder, *shown]

    def _require_up_to_date(self) -> None:
        if self.state.out_of_date:
            raise UserError(
                _(
                    "A contour was edited, so the numbers no longer describe it. "
                    "Press Apply edits, or open the result again to use it as it was."
                )
            )

    def forget_result(self) -> None:
        """Its nodes stay in the scene."""
        self._edits.stop()
        self.nodes, self._review = None, None

    def _adopt(
        self, nodes: ResultNodes, outlines: Outlines, metric: str, alpha: float, method: str
    ) -> None:
        self.forget_result()
        self.nodes, self._review = nodes, Review(nodes, outlines)
        application.show_review_layout()
        views.orient(slicer.mrmlScene, views.orientation_of(slicer.mrmlScene))
        self.show(metric, alpha, method)
        application.fit_views(self._frame)
        self._edits.start(nodes)

    def _frame(self) -> None:
        if self._review:
            self._review.frame(self.state.metric)

    def _on_edit(self, role: str) -> None:
        """The views are left as they are, since someone is drawing in them."""
        nodes, state = self.nodes, self.state
        if nodes and role not in state.edited_images.split():
            self.remember(out_of_date=True, edited_images=f"{state.edited_images} {role}")
            nodes.result = replace(nodes.result, is_out_of_date=True)
            nodes.show(answer := nodes.result.answer(state.alpha, state.method), state.metric)
            shown = (answer, state.metric, self.sample, self.shows_steered)
            views.label_views(slicer.mrmlScene, self._open_review().contents(*shown))
            application.redraw_views()
            self.on_changed()

    def _open_nodes(self) -> ResultNodes:
        if self.nodes is None:
            raise UserError(_("No result is open. Bound a case, or open a result's folder."))
        return self.nodes

    def _open_review(self) -> Review:
        self._open_nodes()
        assert self._review is not None
        return self._review
