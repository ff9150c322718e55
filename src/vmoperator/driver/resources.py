"""The calls that a driver has for each type of resource. `Driver` explains them for machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from vmoperator.api.resources import ProviderResource
from vmoperator.driver.interface import Driver

R = TypeVar("R", bound=ProviderResource, covariant=True)


class CreateRequest(Protocol):
    @property
    def token(self) -> str:
        """The idempotency key."""

    @property
    def tags(self) -> Mapping[str, str]:
        """They include the ownership tags."""


class ResourcePage(Protocol[R]):
    @property
    def items(self) -> Sequence[R]: ...
    @property
    def cursor(self) -> str | None: ...
    @property
    def size(self) -> int: ...


@dataclass(frozen=True)
class Listing(Generic[R]):
    """One page of volumes or images. `Page` explains its fields."""

    items: Sequence[R]
    cursor: str | None = None
    size: int = 0


class ResourceDriver(Protocol[R]):
    """A driver has one as `volumes` and one as `images`, if it claims those capabilities.

    | | `volumes` | `images` |
    |---|---|---|
    | `create` takes | `VolumeRequest` | `ImageRequest` |
    | `update` takes | `Retag`, `GrowVolume` | `Retag` |
    | `delete` and `cancel` raise Busy | while it is attached | while anything depends on it |

    A long copy goes on after `create` has returned it as Creating. It ends as Ready or Failed with
    no further `create`, even if the process that began it has died.

    Report a copy that has died as Failed. Never use an id again, or an object would take a
    stranger's data for its own. List in few requests, as a poll may list both, and list neither a
    machine's own disks as volumes nor what holds a volume or an image as a machine.
    """

    async def list(
        self, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None, /
    ) -> ResourcePage[R]: ...
    async def get(self, resource_id: str, /) -> R | None: ...
    async def create(self, request: Any, /) -> R | None: ...
    async def update(self, resource_id: str, change: Any, /) -> R | None: ...
    async def delete(self, resource_id: str, /) -> R | None: ...
    async def cancel(self, token: str, ownership_tags: Mapping[str, str], /) -> R | None: ...


def calls_for(driver: Driver, noun: str) -> ResourceDriver[Any] | None:
    """Those for machines are the driver's own. Those for volumes are in `driver.volumes`."""
    return driver if noun == "machine" else getattr(driver, f"{noun}s", None)
