"""The settings that a profile may hold."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from vmoperator.api.base import Model
from vmoperator.api.proxmox import STORAGE
from vmoperator.providers.errors import Rejected


class Profile(Model):
    model_config = ConfigDict(extra="forbid", validate_by_name=False, strict=True)

    storage: Annotated[str, Field(pattern=f"^{STORAGE}$")] | None = None
    cpu_type: Annotated[str, Field(pattern="^[-+_.A-Za-z0-9]+$")] | None = None
    cpu_units: Annotated[int, Field(ge=1, le=10000)] | None = None

    @property
    def settings(self) -> dict[str, str]:
        wanted = {"cpu": self.cpu_type, "cpuunits": self.cpu_units}
        return {key: str(value) for key, value in wanted.items() if value}


def parse(settings: Mapping[str, Any] | None) -> Profile:
    try:
        return Profile.model_validate(dict(settings or {}))
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        raise Rejected(
            "The profile is not valid for Proxmox. Correct it in the ProviderConfig.",
            f"{first['loc'][0]}: {first['msg']}; a profile takes storage, cpuType and cpuUnits",
        ) from None
