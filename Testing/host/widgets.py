"""Stand-ins for the CTK and qMRML widgets, with only what the real ones also have."""

import re

from PySide6.QtCore import Property, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import QComboBox, QGroupBox, QHBoxLayout, QWidget


def _stored(kind, name, default):
    return Property(
        kind,
        lambda self: self.__dict__.get(name, default),
        lambda self, value: self.__dict__.update({name: value}),
    )


def _holding(parent, child):
    QHBoxLayout(parent).setContentsMargins(0, 0, 0, 0)
    parent.layout().addWidget(child)
    return child


class ctkCollapsibleButton(QGroupBox):
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = Property(
        bool,
        lambda self: self.maximumHeight() < 30,
        lambda self, shut: self.setMaximumHeight(22 if shut else 10_000),
    )


class ctkPathLineEdit(QWidget):
    """As in CTK, the signal is only for text that is not empty and fits the name filters."""

    Dirs = 1
    currentPathChanged = Signal(str)
    currentPath = Property(
        str, lambda self: self._box.currentText(), lambda self, path: self._box.setEditText(path)
    )
    filters = _stored(int, "_filters", 0)
    nameFilters = _stored("QStringList", "_nameFilters", [])

    def __init__(self, parent=None):
        super().__init__(parent)
        self._box = _holding(self, QComboBox(editable=True))
        self._box.editTextChanged.connect(self._on_text)

    def comboBox(self):
        return self._box

    def _on_text(self, text):
        endings = re.findall(r"\*(\.\w+)", " ".join(self.nameFilters)) or [""]
        if text and text.endswith(tuple(endings)):
            self.currentPathChanged.emit(text)


class qMRMLNodeComboBox(QWidget):
    currentNodeIDChanged = Signal(str)
    nodeTypes = _stored("QStringList", "_nodeTypes", [])
    showChildNodeTypes = _stored(bool, "_showChildNodeTypes", True)
    addEnabled = _stored(bool, "_addEnabled", True)
    removeEnabled = _stored(bool, "_removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = None
        self._box = _holding(self, QComboBox())
        self._box.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.currentIndexChanged.connect(
            lambda _: self.currentNodeIDChanged.emit(self._box.currentData() or "")
        )

    def setMRMLScene(self, scene):
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent)
        tags = [scene.AddObserver(event, lambda *_: self._refill()) for event in events]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        self._refill()

    def _refill(self):
        nodes = {n.GetID(): n for n in self._scene.GetNodes() if n.GetClassName() in self.nodeTypes}
        for index in reversed(range(self._box.count())):
            if nodes.pop(self._box.itemData(index), None) is None:
                self._box.removeItem(index)
        for identifier, node in nodes.items():
            self._box.addItem(node.GetName(), identifier)

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData()) if self._box.count() else None

    def setCurrentNode(self, node):
        self._box.setCurrentIndex(self._box.findData(node.GetID()))


STAND_INS = {
    cls.__name__: cls for cls in (ctkCollapsibleButton, ctkPathLineEdit, qMRMLNodeComboBox)
}


class Loader(QUiLoader):
    def createWidget(self, className, parent=None, name=""):
        if className not in STAND_INS:
            return super().createWidget(className, parent, name)
        widget = STAND_INS[className](parent)
        widget.setObjectName(name)
        return widget
