"""Names that are stored in clusters and at providers, and so can never change."""

import re
from collections.abc import Mapping

GROUP = "compute.example.com"
VERSION = "v1"
API_VERSION = f"{GROUP}/{VERSION}"
MANAGER = "vmoperator"

CLEANUP_FINALIZER = f"{GROUP}/vm-cleanup"
IN_USE_FINALIZER = f"{GROUP}/in-use"

INTENT_ANNOTATION = f"{GROUP}/intent"
OWNER_ANNOTATION = f"{GROUP}/owner"
MEMBER_ANNOTATION = f"{GROUP}/member"
MEMBERS_ANNOTATION = f"{GROUP}/members"
DELETED_WITH_ANNOTATION = f"{GROUP}/deleted-with"
OUTCOME_ANNOTATION = f"{GROUP}/outcome"
OBSERVED_UID_ANNOTATION = f"{GROUP}/observed-uid"
FENCE_ANNOTATION = f"{GROUP}/fence"
SOURCE_ANNOTATION = f"{GROUP}/source"

SECRET_LABEL = f"{GROUP}/secret"
SCHEDULE_LABEL = f"{GROUP}/schedule"
POOL_LABEL = f"{GROUP}/pool"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"

TAG_PREFIX = "vmoperator-"
CLUSTER_TAG = f"{TAG_PREFIX}cluster"
NAMESPACE_TAG = f"{TAG_PREFIX}namespace"
NAME_TAG = f"{TAG_PREFIX}name"
TOKEN_TAG = f"{TAG_PREFIX}token"
OWNERSHIP_TAGS = (CLUSTER_TAG, NAMESPACE_TAG, NAME_TAG, TOKEN_TAG)
ACCOUNT_TAG = f"{TAG_PREFIX}account"
MADE_FROM_TAG = f"{TAG_PREFIX}made-from"
SIZE_TAG = f"{TAG_PREFIX}size"
REBUILD_TAG = f"{TAG_PREFIX}rebuild"
RENAMED_FROM_TAG = f"{TAG_PREFIX}renamed-from"
CREATED_TAG = f"{TAG_PREFIX}created"
USER_DATA_TAG = f"{TAG_PREFIX}user-data"
SOURCE_TAG = f"{TAG_PREFIX}source"
EXPECTED_VOLUMES_TAG = f"{TAG_PREFIX}expected-volumes"
RESTARTS_TAG = f"{TAG_PREFIX}restarts"


def pool_of(name: str, labels: Mapping[str, str]) -> str | None:
    """The pool that a VirtualMachine says it is in. Anyone can set the label, so grant nothing."""
    found = re.fullmatch("(.+)-(0|[1-9][0-9]{0,3})", name)
    return found[1] if found and labels.get(POOL_LABEL) == found[1] else None
