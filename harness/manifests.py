"""The smallest valid objects, as dicts. Keyword arguments are fields of the spec."""

from vmoperator.api import names


def virtual_machine(name="web", **spec):
    return _ours("VirtualMachine", name, {"image": "debian-12", "cpu": 2, "memory": "4Gi"} | spec)


def provider_config(endpoint, name="default", **spec):
    return _ours("ProviderConfig", name, {"endpoint": endpoint} | spec)


def credentials(name="credentials", **data):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {names.SECRET_LABEL: "credentials"}},
        "stringData": data,
    }


def _ours(kind, name, spec):
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
