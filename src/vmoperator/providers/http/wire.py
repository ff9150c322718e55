"""The protocol's replies. Unknown members are ignored, so that providers may say more.

Collections stop at their first wrong item: describing them all would turn a reply of megabytes into
gigabytes.
"""

from typing import Annotated

from pydantic import Field

from vmoperator.api.base import Model
from vmoperator.api.machine import Address, Machine, MachinePhase

Name = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$")]


class WireInfo(Model):
    site: Name
    capabilities: Annotated[list[str], Field(fail_fast=True)] = []
    consistency_window_seconds: Annotated[float, Field(ge=0, le=3600)] = 0


class WireAddress(Model):
    type: Name
    address: Name


class WireMachine(Model):
    id: Name
    phase: MachinePhase
    image: Annotated[str, Field(max_length=1024)]
    cpu: int
    memory_mib: int = Field(alias="memoryMiB")
    addresses: Annotated[list[WireAddress], Field(max_length=100, fail_fast=True)]
    tags: Annotated[dict[str, str], Field(fail_fast=True)]
    message: str | None = None

    def machine(self) -> Machine:
        return Machine(
            id=self.id,
            phase=self.phase,
            image=self.image,
            cpu=self.cpu,
            memory_mib=self.memory_mib,
            addresses=tuple(Address(type=a.type, address=a.address) for a in self.addresses),
            tags=self.tags,
            message=self.message or "",
        )


class WirePage(Model):
    items: Annotated[list[WireMachine], Field(fail_fast=True)]
    next: Annotated[str, Field(min_length=1, max_length=4096)] | None


class WireCancellation(Model):
    site: Name
    machine: WireMachine | None


class WireProblem(Model):
    title: str | None = None
    detail: str | None = None
    code: str | None = None
    site: str | None = None
