"""The ec2 block of a ProviderConfig."""

from typing import Annotated

from vmoperator.api.base import Model, schema


class Ec2Settings(Model):
    region: Annotated[str, schema(minLength=1, maxLength=64)]
    """The AWS region, such as eu-west-1."""
