import pytest

from lcbench.models.base import ModelOptions
from lcbench.models.registry import open_model


@pytest.fixture
def connect(serve, monkeypatch):
    """Starts a server, and returns the model and its deployment. A variable set to None is removed."""

    def start(server, name=None, env=None, **options):
        serve(server)
        for variable, value in (server.env | (env or {})).items():
            if value is None:
                monkeypatch.delenv(variable, raising=False)
            else:
                monkeypatch.setenv(variable, value)
        model = serve(open_model(name or server.name, ModelOptions(**options)))
        return model, model.describe()

    return start
