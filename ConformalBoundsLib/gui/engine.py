"""Slicer's scene and module logics without the application, from slicer-core."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import slicer


class Engine:
    """A scene with the module logics that volumes and segmentations need."""

    def __init__(self) -> None:
        self.scene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        home = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, home, ignore_errors=True)
        # slicer-core ships no colour files, and logs a warning unless it has a place to look.
        Path(home, "ColorFiles").mkdir()
        self.logic.SetHomeDirectory(home)
        self.logic.SetShareDirectory(".")
        cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        Path(home, "cache").mkdir()
        cache.SetRemoteCacheDirectory(str(Path(home, "cache")))
        transfers.SetCacheManager(cache)
        self.scene.SetCacheManager(cache)
        self.scene.SetDataIOManager(transfers)
        self.modules: dict[str, Any] = {
            "Colors": slicer.vtkSlicerColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
        }
        for name, module in self.modules.items():
            module.SetMRMLApplicationLogic(self.logic)
            self.logic.SetModuleLogic(name, module)
            module.SetMRMLScene(self.scene)
        self.modules["Colors"].AddDefaultColorNodes()
