"""The proxmox block of a ProviderConfig."""

from typing import Annotated

from vmoperator.api.base import Model, schema


class ProxmoxSettings(Model):
    storage: Annotated[str | None, schema(minLength=1, maxLength=256)] = None
    """The storage for the disks of new machines."""
