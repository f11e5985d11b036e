"""The provisioner creates, finds and deletes containers."""

from typing import Any

from moonpit._containers import AnyContainer, Client, apresent, arequest, present, request
from moonpit._spec import ContainerSpec, chosen_fields
from moonpit._wire import Json
from moonpit.errors import NotFoundError


def _named(spec: ContainerSpec) -> Json:
    if not spec.name:
        raise ValueError("get_or_create needs a spec with a name; give one, or call provision")
    return chosen_fields(spec)


class ContainerProvisioner:
    """Given a Docker SDK client, it uses that engine and returns the SDK's containers; else `moonpit.Container`s."""

    def __init__(self, client: Client = None) -> None:
        self.client = client

    def provision(self, spec: ContainerSpec) -> Any:
        """Creates and starts a container, which outlives this process."""
        return present(self.client, request(self.client, "provision", spec=chosen_fields(spec)))

    async def aprovision(self, spec: ContainerSpec) -> Any:
        return await apresent(self.client, await arequest(self.client, "provision", spec=chosen_fields(spec)))

    def find(self, name: str) -> Any:
        """The container of exactly this name, running or not, or None."""
        try:
            return present(self.client, request(self.client, "find", name=name))
        except NotFoundError:
            return None

    async def afind(self, name: str) -> Any:
        try:
            return await apresent(self.client, await arequest(self.client, "find", name=name))
        except NotFoundError:
            return None

    def get_or_create(self, spec: ContainerSpec) -> Any:
        """The running container of the spec's name if it matches, or else a new one."""
        return present(self.client, request(self.client, "get_or_create", spec=_named(spec)))

    async def aget_or_create(self, spec: ContainerSpec) -> Any:
        return await apresent(self.client, await arequest(self.client, "get_or_create", spec=_named(spec)))

    def delete(self, container: AnyContainer) -> None:
        """Stops and removes it. One that is already gone is no error."""
        request(container.client or self.client, "delete", container=container.id)

    async def adelete(self, container: AnyContainer) -> None:
        await arequest(container.client or self.client, "delete", container=container.id)

    def fingerprint(self, spec: ContainerSpec) -> str:
        """What a container made from this spec would carry."""
        return str(request(self.client, "fingerprint", spec=chosen_fields(spec)))
