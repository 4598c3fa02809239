import sys

import pytest


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    from Testing.host.application import Host

    return Host(tmp_path_factory.mktemp("Slicer für Zoë"))


@pytest.fixture
def panel(host, monkeypatch):
    escaped = []  # Qt prints what a slot raises, and carries on
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: escaped.append(error))
    widget = host.open_panel()
    yield widget.panel
    host.close_panel(widget)
    assert not escaped
