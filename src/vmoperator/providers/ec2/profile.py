"""The settings that a profile may hold."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from vmoperator.api.base import Model
from vmoperator.api.ec2 import FAMILY
from vmoperator.providers.errors import Rejected


class Profile(Model):
    model_config = ConfigDict(extra="forbid", validate_by_name=False, strict=True)

    families: Annotated[
        list[Annotated[str, Field(pattern=FAMILY, max_length=16)]], Field(max_length=12)
    ] = []
    subnets: list[Annotated[str, Field(pattern="^subnet-[0-9a-f]+$")]] = []
    security_groups: list[Annotated[str, Field(pattern="^sg-[0-9a-f]+$")]] = []
    public_address: bool | None = None
    instance_profile: Annotated[str, Field(min_length=1)] | None = None
    kms_key: Annotated[str, Field(min_length=1)] | None = None
    spot: bool = False


def parse(settings: Mapping[str, Any] | None) -> Profile:
    try:
        return Profile.model_validate(dict(settings or {}))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        known = ", ".join(field.alias or name for name, field in Profile.model_fields.items())
        raise Rejected(
            "The profile is not valid for ec2. Correct it in the ProviderConfig.",
            f"the profile's {error['loc'][0]}: {error['msg']} (ec2 takes {known})",
        ) from None
