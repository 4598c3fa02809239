"""What the review's views show of one result, and where they look."""

import slicer
from slicer.i18n import tr as _

from ConformalBoundsLib.anatomy.structures import BODY
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.roles import ImageKey
from ConformalBoundsLib.gui import application
from ConformalBoundsLib.gui.scene import illustrations, views
from ConformalBoundsLib.gui.scene.contents import review_contents
from ConformalBoundsLib.gui.scene.nodes import ResultNodes
from ConformalBoundsLib.gui.scene.outlines import Outlines, parts_of
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds


class Review:
    def __init__(self, nodes: ResultNodes, outlines: Outlines) -> None:
        self._nodes, self._outlines = nodes, outlines
        self._contents: dict[str, views.Content] = {}

    def contents(
        self, answer: CaseBounds, metric: str, sample: ImageKey, steered: bool
    ) -> dict[str, views.Content]:
        outlines = self._outlines.show(metric, answer.shown[metric])
        contents = review_contents(self._nodes, answer, metric, sample, outlines)
        return contents | (illustrations.steered_contents(self._nodes, metric) if steered else {})

    def fill(self, changes: dict[str, views.Content]) -> None:
        self._contents |= changes
        views.fill_views(slicer.mrmlScene, self._nodes, self._contents)
        application.redraw_views()

    def look_at(self, metric: str, always: bool = False) -> None:
        """Go to the middle of the metric's structure. A slice that shows it already may stay."""
        box = self._outlines.box_ras(parts_of(metric))
        if box is not None and (always or not views.cuts(slicer.mrmlScene, box)):
            views.jump(slicer.mrmlScene, box.mean(axis=1))

    def fit_to_images(self) -> None:
        for tag, widget in application.slice_widgets().items():
            if tag in self._contents:
                widget.sliceLogic().FitSliceToBackground()

    def frame(self, metric: str) -> None:
        """Zoom to the body, since a scan is much wider than its patient."""
        if (body := self._outlines.box_ras([BODY])) is not None:
            views.frame(slicer.mrmlScene, body)
        self.look_at(metric, always=True)

    def jump_to_difference(self, metric: str) -> None:
        if not (point := self._outlines.largest_difference_ras(metric)):
            raise UserError(
                _("There is no difference to find: the bounds do not have two different images.")
            )
        views.jump(slicer.mrmlScene, point)
