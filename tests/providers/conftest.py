import pytest

from hintloop.config.secrets import Secrets
from hintloop.config.variables import load_variables
from hintloop.providers.model_set import ModelSet
from hintloop.runtime import shared


@pytest.fixture
def make_model(server, project):
    """Makes one provider's model, which talks to `server`. A wire's name stands for a provider."""
    made = []

    def make(provider, model=None, url=None, **options):
        if provider in ("chat", "responses"):
            usual = server.options(provider)
            provider, model = usual["provider"], model or usual["model"]
        variables = load_variables(project, files=False)
        url = url or f"{server.url}/v1"
        made.append(ModelSet(variables, Secrets(), provider, model, server.api_key, url, **options))
        return made[-1].main

    yield make
    for models in made:
        shared.submit(models.aclose()).result()
