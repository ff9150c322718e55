"""A machine as a provider reports it, and what can be asked of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vmoperator.api import names
from vmoperator.api.base import Model

PowerState = Literal["Running", "Stopped"]
MachinePhase = Literal["Provisioning", "Running", "Stopped", "Updating", "Deleting", "Failed"]


class Owner(NamedTuple):
    """Whose a machine is. It has no UID, so that it survives a restore from backup."""

    cluster: str
    namespace: str
    name: str

    def stamp(self, token: str) -> dict[str, str]:
        return {
            names.CLUSTER_TAG: self.cluster,
            names.NAMESPACE_TAG: self.namespace,
            names.NAME_TAG: self.name,
            names.TOKEN_TAG: token,
        }


class Address(Model):
    type: str
    """The kind of address, such as InternalIP or ExternalIP."""
    address: str
    """An IP address or a host name."""


@dataclass(frozen=True, slots=True)
class Machine:
    id: str
    phase: MachinePhase
    image: str
    cpu: int
    memory_mib: int
    addresses: tuple[Address, ...]
    tags: Mapping[str, str]
    message: str = ""

    @property
    def owner(self) -> Owner | None:
        tags = self.tags
        try:
            return Owner(tags[names.CLUSTER_TAG], tags[names.NAMESPACE_TAG], tags[names.NAME_TAG])
        except KeyError:
            return None

    @property
    def token(self) -> str | None:
        return self.tags.get(names.TOKEN_TAG)

    @property
    def in_transition(self) -> bool:
        if self.phase == "Running":
            return not self.addresses
        return self.phase in ("Provisioning", "Updating", "Deleting")


@dataclass(frozen=True, slots=True)
class Blueprint:
    """A machine to create. The token makes the create safe to repeat; the tags hold the stamp."""

    token: str
    name: str
    image: str
    cpu: int
    memory_mib: int
    power_state: PowerState
    tags: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Start:
    pass


@dataclass(frozen=True, slots=True)
class Stop:
    pass


@dataclass(frozen=True, slots=True)
class Resize:
    cpu: int
    memory_mib: int


@dataclass(frozen=True, slots=True)
class Retag:
    """Set these tags, remove those that are None, and leave the rest."""

    tags: Mapping[str, str | None]


Change = Start | Stop | Resize | Retag
