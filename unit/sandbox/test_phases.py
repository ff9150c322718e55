"""The demo's watch, when it breaks."""

import pytest
from kubernetes import client, config

from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.phases import Phases


def test_deleted_crds_are_named_as_the_cause(monkeypatch):
    def list_or_watch(*kind, watch=False, **options):
        if watch:
            raise client.ApiException(status=404, reason="Not Found")
        return {"metadata": {"resourceVersion": "1"}}

    monkeypatch.setattr(config, "new_client_from_config", lambda path: None)
    monkeypatch.setattr(client.CustomObjectsApi, "list_cluster_custom_object", list_or_watch)
    with pytest.raises(SandboxError, match="its CRDs were deleted"):
        list(Phases("kubeconfig", check=lambda: None).changes())
