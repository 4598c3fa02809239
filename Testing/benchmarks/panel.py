"""Opens a result in the panel under the test host: times a change of α or metric, and takes
the manual's screenshot. The time leaves out drawing the views, which the host does not have.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from Testing.host.application import Host


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument(
        "--screenshots", type=Path, help="a folder for panel.png and commission.png"
    )
    arguments = parser.parse_args()
    host = Host(Path(tempfile.mkdtemp()))
    widget = host.open_panel()
    ui = widget.panel.ui
    ui.resultPath.currentPath = str(arguments.result)
    ui.openButton.click()
    if arguments.screenshots:
        ui.resultPath.currentPath = str(arguments.result)
        ui.metricSelector.currentText = "Lung_R:V20Gy[%]"
        ui.commissionSection.collapsed = False
        for name, section in (("panel", ui.reviewSection), ("commission", ui.commissionSection)):
            for _ in range(5):  # each pass settles one level of the layouts
                host.qt.processEvents()
            section.grab().save(str(arguments.screenshots / f"{name}.png"))
    seconds = []
    for step in range(40):
        start = time.perf_counter()
        if step % 2:
            ui.alphaSpinBox.value = 0.1 + 0.01 * step
        else:
            ui.metricSelector.currentIndex = (
                ui.metricSelector.currentIndex + 1
            ) % ui.metricSelector.count
        seconds.append(time.perf_counter() - start)
    print(
        f"{len(widget.logic.nodes.samples)} samples: "
        f"{1000 * statistics.median(seconds):.0f} ms, at most {1000 * max(seconds):.0f} ms"
    )
    print("Heavy modules imported:", sorted({"torch", "numba"} & set(sys.modules)))


if __name__ == "__main__":
    main()
