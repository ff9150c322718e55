"""The fields of a user, exec plugins among them."""

import json
import os
import time
from urllib.parse import unquote

import pytest

from unit.login.rig import V1, Refused, b64, ours
from unit.network import pki

JANE = pki.issue("jane", pki.ROOT)
CERTIFICATE = {"client-certificate-data": b64(JANE.pem), "client-key-data": b64(JANE.key)}
FROM_A_PLUGIN = {"clientCertificateData": JANE.pem.decode(), "clientKeyData": JANE.key.decode()}


def id_token(seconds_left):
    return f"e30.{b64(json.dumps({'exp': int(time.time()) + seconds_left}).encode()).strip('=')}.x"


def oidc(token):
    config = {"idp-issuer-url": "https://127.0.0.1", "client-id": "kubectl", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": config}}


GOOD_FOR_A_DAY = id_token(86400)


@pytest.mark.parametrize(
    ("user", "authorization", "certificate"),
    [
        ({"tokenFile": "token"}, "Bearer from-file", None),
        ({"tokenFile": "token", "token": "inline"}, "Bearer from-file", None),
        ({"tokenFile": "gone", "token": "inline"}, "Bearer inline", None),
        ({"username": "jané", "password": "a:b"}, "Basic " + b64("jané:a:b".encode()), None),
        ({"username": "jane"}, "Basic " + b64(b"jane:"), None),
        (CERTIFICATE, None, "jane"),
        ({"client-certificate": "crt", "client-key": "key"}, None, "jane"),
        ({"client-certificate": "both", "client-key": "both"}, None, "jane"),
        ({"client-certificate": "crt", "client-key-data": b64(JANE.key)}, None, "jane"),
        (CERTIFICATE | {"token": "too"}, "Bearer too", "jane"),
        (oidc(GOOD_FOR_A_DAY), f"Bearer {GOOD_FOR_A_DAY}", None),
        (oidc(GOOD_FOR_A_DAY) | {"token": "first"}, "Bearer first", None),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
async def test_who_the_server_sees(client, home, staging, user, authorization, certificate):
    files = {
        "token": "from-file\r\n",
        "crt": JANE.pem,
        "key": JANE.key,
        "both": JANE.key + JANE.pem,
    }
    for name, content in files.items():
        home.write(f".kube/{name}", content)
    home.config(user=user)
    await client()
    assert (staging.call.authorization, staging.call.certificate) == (authorization, certificate)


async def test_impersonation(client, home, staging):
    extra = {"example.com/a b%": ["one", "two"]}
    user = {"as": "jané", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra}
    home.config(user={"token": "admin"} | user)
    await client()
    sent = [(unquote(name).lower(), value) for name, value in staging.call.headers.items()]
    assert sorted(each for each in sent if each[0].startswith("impersonate-")) == [
        ("impersonate-extra-example.com/a b%", "one"),
        ("impersonate-extra-example.com/a b%", "two"),
        ("impersonate-group", "dev"),
        ("impersonate-group", "ops"),
        ("impersonate-uid", "7"),
        ("impersonate-user", "jané"),
    ]


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({}, "user has no token"),
        ({"token": "hunter2\nhunter3"}, "token holds a line break"),
        ({"token": "hunter2\0"}, "token holds a line break"),
        ({"tokenFile": "gone"}, "tokenFile .*gone cannot be read"),
        ({"token": "hunter2", "password": "hunter2"}, "a token and a username or password"),
        ({"token": "hunter2", "as-groups": ["dev"]}, "as-groups .* need"),
        ({"token": "hunter2", "as": "a\nb"}, "control character"),
        (CERTIFICATE | {"client-key-data": None}, "client-key and client-key-data"),
        (CERTIFICATE | {"client-certificate": "config"}, "client-certificate and"),
        (CERTIFICATE | {"client-key-data": b64(pki.ROOT.key)}, "must be PEM and match"),
        ({"auth-provider": {"name": "gcp"}}, 'auth-provider "gcp"'),
        ({"auth-provider": {"name": "azure"}}, 'auth-provider "azure"'),
        (oidc(id_token(-60)), "id-token .* has expired"),
        (oidc(GOOD_FOR_A_DAY) | {"exec": {}}, "exec and auth-provider"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_user_that_is_refused_in_one_line(client, home, staging, user, cause):
    home.config(user=user)
    with pytest.raises(Refused, match=cause if client is ours else None) as refusal:
        await client()
    assert client is not ours or not any(each in str(refusal.value) for each in ("hunter", "\n"))
    assert staging.calls == []


async def test_a_token_may_end_in_a_newline(home, staging):
    home.config(user={"token": "hunter2\n"})
    await ours()
    assert staging.call.authorization == "Bearer hunter2"


async def test_how_a_plugin_is_run(client, home, staging):
    region = [{"name": "REGION", "value": "eu"}]
    home.config(user=home.plugin({"token": "fresh"}, args=["a", "$b"], env=region))
    await client()
    assert staging.call.authorization == "Bearer fresh"
    assert home.runs == [f"{home.directory / 'elsewhere'}|a $b|eu|"]
    request = json.loads((home.directory / "request").read_text())
    assert request == {"apiVersion": V1, "kind": "ExecCredential", "spec": {"interactive": False}}


@pytest.mark.parametrize(("mode", "typed"), [("IfAvailable", "123456"), ("Never", "")])
async def test_a_plugin_may_ask_at_the_terminal(home, mode, typed):
    home.config(user=home.plugin({"token": "fresh"}, interactiveMode=mode))
    (keyboard, terminal), before = os.openpty(), os.dup(0)
    os.write(keyboard, b"123456\n\x04")
    os.dup2(terminal, 0)
    try:
        await ours()
    finally:
        os.dup2(before, 0)
        for descriptor in (keyboard, terminal, before):
            os.close(descriptor)
    assert home.runs[0].endswith(f"|{typed}")
    assert json.loads((home.directory / "request").read_text())["spec"]["interactive"] == bool(
        typed
    )


async def test_a_plugin_on_the_path_that_gives_both(client, home, staging, monkeypatch):
    monkeypatch.setenv("PATH", f"{home.directory}/.kube/bin:{os.environ['PATH']}")
    settings = {"apiVersion": f"{V1}beta1", "interactiveMode": None, "command": "cloud-login"}
    home.config(user=home.plugin(FROM_A_PLUGIN | {"token": "too"}, **settings))
    await client()
    assert (staging.call.authorization, staging.call.certificate) == ("Bearer too", "jane")


@pytest.mark.parametrize("other", [{"token": "static"}, {"username": "static"}, CERTIFICATE])
async def test_a_plugin_gives_way_to_other_credentials(client, home, staging, other):
    home.config(user=home.plugin({"token": "fresh"}) | other)
    await client()
    assert (home.runs, len(staging.calls)) == ([], 1)


async def test_provide_cluster_info(client, home, staging):
    home.write(".kube/ca.crt", pki.ROOT.pem)
    cluster = {
        "certificate-authority-data": None,
        "certificate-authority": "ca.crt",
        "tls-server-name": "api.example.test",
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"a": [1]}}],
    }
    home.config(cluster=cluster, user=home.plugin({"token": "fresh"}, provideClusterInfo=True))
    await client()
    assert json.loads((home.directory / "request").read_text())["spec"]["cluster"] == {
        "server": staging.url,
        "tls-server-name": "api.example.test",
        "certificate-authority-data": b64(pki.ROOT.pem),
        "config": {"a": [1]},
    }


@pytest.mark.parametrize(
    ("status", "settings", "cause"),
    [
        ({"token": "t"}, {"apiVersion": f"{V1}alpha1"}, "exec.apiVersion must be"),
        ({"token": "t"}, {"interactiveMode": None}, "exec.interactiveMode must be"),
        ({"token": "t"}, {"interactiveMode": "Always"}, "not a terminal"),
        ({"token": "t"}, {"command": None}, "exec needs a command"),
        ({"token": "t"}, {"command": "gone", "installHint": "Get\nit."}, "gone is not .* Get it."),
        ({"token": "t"}, {"command": "false"}, "false failed with status 1"),
        ({"token": "t"}, {"command": "echo", "args": ["hunter2"]}, "the output of echo"),
        ({}, {}, "gave neither"),
        ({"token": "t", "clientKeyData": "hunter2"}, {}, "gave neither"),
        ({"token": "t", "expirationTimestamp": "soon"}, {}, "expirationTimestamp"),
    ],
)
async def test_a_plugin_that_is_refused(client, home, staging, status, settings, cause):
    home.config(user=home.plugin(status, **settings))
    with pytest.raises(Refused, match=cause if client is ours else None) as refusal:
        await client()
    assert client is not ours or "hunter2" not in str(refusal.value)
    assert staging.calls == []


@pytest.mark.parametrize(
    ("policy", "listed", "variables", "permitted"),
    [
        ("AllowAll", None, {}, True),
        ("DenyAll", None, {}, False),
        ("DenyAll", None, {"KUBERC": "off"}, True),
        ("DenyAll", None, {"KUBECTL_KUBERC": "false"}, True),
        ("Allowlist", ".kube/bin/cloud-login", {}, True),
        ("Allowlist", "other", {}, False),
    ],
)
async def test_the_plugin_policy_of_kubectl_1_35(
    home, monkeypatch, policy, listed, variables, permitted
):
    allowlist = listed and [{"command": str(home.directory / listed)}]
    kuberc = {"credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist}
    home.write(".kube/kuberc", kuberc)
    home.config(user=home.plugin({"token": "fresh"}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if permitted:
        await ours()
    else:
        with pytest.raises(Refused, match="credentialPluginPolicy"):
            await ours()
    assert len(home.runs) == permitted
