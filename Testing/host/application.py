"""Gives slicer-core the parts of the application that the module calls."""

import importlib.metadata
import importlib.util
import inspect
import os
import sys
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import SimpleITK as sitk
import slicer
from packaging.requirements import Requirement
from PySide6.QtCore import QEvent, QIODevice
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget
from vtkmodules.vtkCommonCore import vtkCollection, vtkStringArray

from ConformalBoundsLib.gui.headless import Engine
from Testing.host import pythonqt, widgets

ENTRY_POINT = Path(__file__).parents[2] / "ConformalBounds" / "ConformalBounds.py"


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    module.__dict__.update(members)
    return module


class _Base:
    def __init__(self, parent=None):
        self.parent = parent


class _WidgetBase(_Base):
    def setup(self):
        self.layout = self.parent.layout()


def _pip_check(requirements):
    versions = {
        d.name.lower().replace("_", "-"): d.version for d in importlib.metadata.distributions()
    }
    return all(
        r.name.lower() in versions and versions[r.name.lower()] in r.specifier for r in requirements
    )


def _pip_ensure(requirements, constraints=None, requester=None):
    if not _pip_check(requirements):
        raise RuntimeError("User declined package installation")


class Host:
    """There can be one in a process, as there is one application."""

    def __init__(self, home):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qt = QApplication([])
        self.engine = Engine()
        self.scene = slicer.mrmlScene = self.engine.scene
        for name, member in vars(slicer.util).items():  # the wheel leaks these; Slicer does not
            if inspect.isfunction(member) and vars(slicer).get(name) is member:
                delattr(slicer, name)
        (home / "temporary").mkdir()
        slicer.app = SimpleNamespace(
            applicationLogic=lambda: self.engine.logic,
            defaultScenePath=str(home),
            temporaryPath=str(home / "temporary"),
            layoutManager=lambda: SimpleNamespace(mrmlSliceLogics=vtkCollection),
            startupEnvironment=lambda: SimpleNamespace(keys=os.environ.keys, value=os.environ.get),
        )
        segmentations = SimpleNamespace(logic=lambda: self.engine.modules["Segmentations"])
        slicer.modules = SimpleNamespace(segmentations=segmentations)
        file = pythonqt.qt_class("QFile")
        file.ReadOnly = QIODevice.ReadOnly
        _module(
            "qt",
            __getattr__=pythonqt.qt_class,
            QFile=file,
            QUiLoader=pythonqt.ClassProxy(widgets.Loader),
        )
        _module("ctk", ctkPathLineEdit=pythonqt.ClassProxy(widgets.ctkPathLineEdit))
        slicer.packaging = _module(
            "slicer.packaging",
            load_requirements=lambda path: [Requirement(line) for line in path.read_text().split()],
            pip_check=_pip_check,
            pip_ensure=_pip_ensure,
        )
        _module(
            "slicer.ScriptedLoadableModule",
            ScriptedLoadableModule=_Base,
            ScriptedLoadableModuleLogic=_Base,
            ScriptedLoadableModuleWidget=_WidgetBase,
        )
        spec = importlib.util.spec_from_file_location("ConformalBounds", ENTRY_POINT)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.module.ConformalBounds(SimpleNamespace())

    def open_panel(self):
        window = QWidget()
        QVBoxLayout(window)
        widget = self.module.ConformalBoundsWidget(pythonqt.wrap(window))
        widget.setup()
        window.resize(460, 520)
        window.show()
        return widget

    def close_panel(self, widget):
        widget.cleanup()
        widget.parent.deleteLater()
        self.qt.sendPostedEvents(None, QEvent.DeferredDelete)
        self.scene.Clear(False)

    def load_volume(self, path):
        """A folder is loaded as the DICOM module does it: from a list of files in order."""
        files = vtkStringArray()
        for file in (
            sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path))
            if path.is_dir()
            else [str(path)]
        ):
            files.InsertNextValue(file)
        return self.engine.modules["Volumes"].AddArchetypeScalarVolume(
            files.GetValue(0), "CT", 0 if path.is_dir() else 4, files
        )

    def wait_until(self, condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError("The panel did not get there")
            self.qt.processEvents()
            time.sleep(0.02)
