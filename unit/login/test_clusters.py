"""The fields of a cluster, and the variables for proxies and certificates."""

import pytest
from aiohttp import web

from unit.login.rig import Refused, api_server, b64, ours
from unit.network import pki
from unit.network.proxy import proxy_to

HOST = "api.example.test"
NO_DATA = {"certificate-authority-data": None}


@pytest.mark.parametrize("shape", pki.ACCEPTED)
async def test_an_accepted_chain(client, home, shape):
    trusted, (leaf, *chain) = pki.ACCEPTED[shape]
    async with api_server(leaf.serving(*chain)) as server:
        home.config(cluster={"server": server.url, "certificate-authority-data": b64(trusted)})
        await client()
    assert server.call.authorization == "Bearer it"


@pytest.mark.parametrize("shape", pki.REFUSED)
async def test_a_refused_chain(client, home, shape):
    trusted, (leaf, *chain) = pki.REFUSED[shape]
    async with api_server(leaf.serving(*chain)) as server:
        home.config(cluster={"server": server.url, "certificate-authority-data": b64(trusted)})
        with pytest.raises(Refused, match=r"certificate verify failed|failed to verify cert"):
            await client()
    assert server.calls == []


async def test_an_authority_in_a_file_or_in_folded_base64(client, home, staging):
    home.write("ca.crt", pki.ROOT.pem)
    home.config(cluster=NO_DATA | {"certificate-authority": "../ca.crt"})
    await client()
    data = b64(pki.ROOT.pem)
    home.config(cluster={"certificate-authority-data": f"{data[:64]}\r\n{data[64:]}\n"})
    await client()
    assert len(staging.calls) == 2


async def test_the_systems_authorities_count_only_if_none_is_given(client, home, monkeypatch):
    home.config(cluster=NO_DATA)
    with pytest.raises(Refused, match="verify"):
        await client()
    monkeypatch.setenv("SSL_CERT_FILE", str(home.write("system.crt", pki.ROOT.pem)))
    await client()
    home.config(cluster={"certificate-authority-data": b64(pki.REFUSED["another authority"][0])})
    with pytest.raises(Refused, match="verify"):
        await client()


async def test_insecure_skip_tls_verify(client, home, staging):
    home.config(cluster=NO_DATA | {"insecure-skip-tls-verify": True})
    await client()
    assert staging.call.authorization == "Bearer it"


async def test_tls_server_name(client, home):
    async with api_server(pki.issue("server", pki.ROOT, pki.names(HOST)).serving()) as server:
        home.config(cluster={"server": server.url, "tls-server-name": HOST})
        await client()
    assert server.call.authorization == "Bearer it"


async def test_a_server_with_a_path_as_rancher_has(client, home, staging):
    home.config(cluster={"server": f"{staging.url}/k8s/clusters/c-1/?x=1"})
    await client()
    assert staging.call.path == "/k8s/clusters/c-1/api/v1/namespaces/default/secrets"


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_plain_http_gets_no_credentials(client, home, scheme):
    async with api_server() as server:
        user = {"token": "secret", "as": "jane"}
        home.config(cluster={"server": f"{scheme}127.0.0.1:{server.port}"}, user=user)
        await client()
    assert (server.call.authorization, server.call.headers["Impersonate-User"]) == (None, "jane")


@pytest.mark.parametrize("disabled", [True, False])
async def test_disable_compression(client, home, staging, disabled):
    home.config(cluster={"disable-compression": disabled})
    await client()
    assert ("gzip" in staging.call.headers.get("Accept-Encoding", "")) != disabled


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_proxy_url_is_used_whatever_no_proxy_says(client, home, staging, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    async with proxy_to(staging.port, pki.SERVER.serving() if scheme == "https" else None) as proxy:
        url = f"{scheme}://me:p%40ss@{proxy.address}"
        home.config(cluster={"server": f"https://{HOST}:6443", "proxy-url": url})
        await client()
    assert set(proxy.asked) == {(f"{HOST}:6443", "me:p@ss")}
    assert staging.call.authorization == "Bearer it"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_tls_server_name_through_a_proxy(client, home, staging, scheme):
    async with proxy_to(staging.port) as proxy:
        through = {"proxy-url": f"{scheme}://{proxy.address}", "tls-server-name": HOST}
        home.config(cluster=through | {"server": "https://other.example.test"})
        await client()
    assert staging.call.authorization == "Bearer it"


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        # 0.0.0.0 leads to this host, and yet is no loopback address to Go.
        ("0.0.0.0", {"HTTPS_PROXY": "http://{proxy}"}, True),
        ("0.0.0.0", {"https_proxy": "{proxy}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "socks5h://{proxy}"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a, 0.0.0.0"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "no_proxy": "0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:{port}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "0.0.0.0:1"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a", "no_proxy": "*"}, True),
        ("127.0.0.1", {"HTTPS_PROXY": "{proxy}"}, False),
    ],
)
async def test_the_proxy_variables(client, home, staging, monkeypatch, host, variables, proxied):
    home.config(cluster={"server": f"https://{host}:{staging.port}"})
    async with proxy_to(staging.port) as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy=proxy.address, port=staging.port))
        await client()
    assert (bool(proxy.asked), staging.call.authorization) == (proxied, "Bearer it")


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ({"server": None}, "server is not a URL"),
        ({"server": "https://127.0.0.1:port"}, "server is not a URL"),
        ({"proxy-url": "ftp://127.0.0.1"}, "proxy-url is not"),
        ({"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify and"),
        ({"insecure-skip-tls-verify": "false"}, "insecure-skip-tls-verify: should be"),
        ({"certificate-authority": "config"}, "are both set"),
        (
            NO_DATA | {"certificate-authority": "gone"},
            "certificate-authority .*gone cannot be read",
        ),
        ({"certificate-authority-data": "DATA+OMITTED"}, "certificate-authority holds no PEM"),
        ({"certificate-authority-data": pki.ROOT.pem.decode()}, "-data: should be base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_cluster_that_is_refused(client, home, staging, cluster, cause):
    home.config(cluster=cluster)
    with pytest.raises(Refused, match=cause if client is ours else None):
        await client()
    assert staging.calls == []


async def test_a_password_in_the_server_is_refused_and_not_quoted(home, staging):
    home.config(cluster={"server": f"https://me:hunter2@127.0.0.1:{staging.port}"})
    with pytest.raises(Refused, match="server holds a user name") as refusal:
        await ours()
    assert "hunter2" not in str(refusal.value)


async def test_a_redirect_takes_no_credentials_to_another_server(home, staging, production):
    home.config()
    staging.answers.append(web.Response(status=302, headers={"Location": production.url}))
    with pytest.raises(Refused, match="redirect to another server"):
        await ours()
    assert production.calls == []
