"""The settings that a profile may hold."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from vmoperator.api.base import Model
from vmoperator.providers.errors import Rejected


class Profile(Model):
    model_config = ConfigDict(extra="forbid", validate_by_name=False, strict=True)

    cpu_mode: Literal["host-model", "host-passthrough"] = "host-model"
    cpu_shares: Annotated[int, Field(ge=2, le=10000)] | None = None
    disk_cache: Literal["default", "none", "writeback", "writethrough", "directsync"] = "default"


def parse(settings: Mapping[str, Any] | None) -> Profile:
    try:
        return Profile.model_validate(dict(settings or {}))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        raise Rejected(
            "The profile is not valid for libvirt, which takes cpuMode, cpuShares and diskCache."
            " Correct it in the ProviderConfig.",
            f"{error['loc'][0]}: {error['msg']}",
        ) from None
