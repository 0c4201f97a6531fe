"""The models of one agent."""

from hintloop.config.choice import choose
from hintloop.config.secrets import Secrets
from hintloop.config.variables import Variables
from hintloop.providers.model import Model
from hintloop.providers.protocol import Provider


class Models:
    def __init__(
        self,
        variables: Variables,
        secrets: Secrets,
        provider: str | Provider | None,
        model: str | None,
        api_key: str | None,
        base_url: str | None,
    ) -> None:
        assert provider is None or isinstance(provider, str)
        choice = choose(variables, provider, model, api_key, base_url)
        secrets.add_key(choice.service.key_variable, choice.api_key)
        self.main = self.small = Model(choice)
        self.notices = [choice.notice] if choice.notice else []

    async def aclose(self) -> None:
        await self.main.aclose()
