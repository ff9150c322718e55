"""Which files are read, and which context and namespace come of them."""

import json
import os

import pytest
import yaml

from unit.login.rig import Refused, ours


@pytest.fixture
def listed(home, monkeypatch):
    def listed(*contents):
        paths = [home.write(f"{n}/config", content) for n, content in enumerate(contents)]
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
        return paths

    return listed


@pytest.fixture
def both(home, production):
    return home.document("staging"), home.document("production", {"server": production.url})


async def test_the_first_file_sets_the_context(client, listed, both, staging, production):
    listed(*both)
    await client()
    assert (staging.call.authorization, production.calls) == ("Bearer staging", [])


async def test_a_file_with_no_current_context_leaves_it_to_the_next(
    client, listed, both, production
):
    listed(both[0] | {"current-context": ""}, both[1])
    await client()
    assert production.call.authorization == "Bearer production"


async def test_the_context_flag_wins(client, listed, both, production):
    listed(*both)
    await client(context="production")
    assert production.call.authorization == "Bearer production"


async def test_the_first_file_with_a_name_gives_the_whole_entry(
    client, listed, home, staging, production
):
    other = {"server": production.url}, {"token": "other", "as": "admin"}, {"namespace": "other"}
    listed(home.document(), home.document("it", *other))
    await client()
    assert (staging.call.authorization, staging.call.namespace) == ("Bearer it", "default")
    assert "Impersonate-User" not in staging.call.headers


@pytest.mark.parametrize("empty", ["", "\n", "# none\n", "{}", "clusters: null\nusers:\n"])
async def test_empty_and_missing_files_are_skipped(client, home, staging, monkeypatch, empty):
    paths = ["", home.write("empty", empty), "missing", home.write("real", home.document()), ""]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    await client()
    assert staging.call.authorization == "Bearer it"


async def test_a_path_is_relative_to_the_file_that_has_it(client, listed, home, staging):
    whole = home.document(user={"tokenFile": "token"})
    listed(whole | {"users": []}, {"users": whole["users"]})
    home.write("0/token", "wrong")
    home.write("1/token", "right\n")
    await client()
    assert staging.call.authorization == "Bearer right"


async def test_the_flag_beats_the_variable_which_beats_the_default(client, listed, home, staging):
    home.config(name="default")
    await client()
    listed(home.document("variable"))
    await client()
    await client(kubeconfig=str(home.write("flag", home.document("flag"))))
    assert [call.authorization[7:] for call in staging.calls] == ["default", "variable", "flag"]


async def test_the_default_files_old_name(client, home, staging):
    home.write(".kube/.kubeconfig", home.document())
    await client()
    assert staging.call.authorization == "Bearer it"


async def test_the_flag_is_one_path_and_no_list(client, home, staging):
    await client(kubeconfig=str(home.write("arn:aws:eks", home.document())))
    assert staging.call.authorization == "Bearer it"


async def test_a_tilde_that_the_shell_left_is_not_expanded(
    client, home, both, monkeypatch, staging
):
    home.write("production", both[1])
    monkeypatch.setenv("KUBECONFIG", f"~/production:{home.write('staging', both[0])}")
    await client()
    assert staging.call.authorization == "Bearer staging"


async def test_the_contexts_namespace(client, home, staging, monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "only-for-a-pod")
    for context in ({"namespace": "team-a"}, {}):
        home.config(context=context)
        await client()
    assert [call.namespace for call in staging.calls] == ["team-a", "default"]


SAVED_AS = {
    "JSON with tabs": lambda doc: json.dumps(doc, indent="\t"),
    "CRLF and a byte order mark": lambda doc: "\ufeff" + yaml.dump(doc).replace("\n", "\r\n"),
    "UTF-16, as from PowerShell": lambda doc: yaml.dump(doc).encode("utf-16"),
    "a second document": lambda doc: f"---\n{yaml.dump(doc)}---\ncurrent-context: other\n",
    "a repeated key": lambda doc: "current-context: other\n" + yaml.dump(doc),
    "no apiVersion or kind": lambda doc: doc | {"apiVersion": None, "kind": None},
    "other programs' fields": lambda doc: (
        doc
        | {"preferences": {"colors": True}, "extensions": [{"name": "a", "extension": {}}], "x": 1}
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
async def test_a_file_as_people_save_it(client, home, staging, form):
    home.write(".kube/config", SAVED_AS[form](home.document()))
    await client()
    assert staging.call.authorization == "Bearer it"


BROKEN = {
    "no current-context": lambda doc: doc | {"current-context": None},
    'no context "gone"': lambda doc: doc | {"current-context": "gone"},
    'no cluster "it"': lambda doc: doc | {"clusters": []},
    'no user "it"': lambda doc: doc | {"users": []},
    'clusters: has the name "it" twice': lambda doc: doc | {"clusters": doc["clusters"] * 2},
    "kind: should be 'Config'": lambda doc: doc | {"kind": "Secret"},
    "apiVersion: should be 'v1'": lambda doc: doc | {"apiVersion": "v2"},
    r"users\[0\].user: should be a mapping": lambda doc: doc | {"users": [{"user": "hunter2"}]},
    "token: should be a valid string": lambda doc: doc | {"users": [{"user": {"token": 1}}]},
    "not valid YAML at line 2": lambda doc: "users: [{token: hunter2",
}


@pytest.mark.parametrize("cause", BROKEN)
async def test_a_broken_file_is_refused_and_not_quoted(client, home, staging, cause):
    home.write(".kube/config", BROKEN[cause](home.document()))
    with pytest.raises(Refused, match=cause if client is ours else None) as refusal:
        await client()
    assert client is not ours or "hunter2" not in str(refusal.value)
    assert staging.calls == []


async def test_a_file_that_cannot_be_read_is_not_skipped(client, home, monkeypatch, staging):
    monkeypatch.setenv("KUBECONFIG", f"{home.directory}:{home.config()}")
    with pytest.raises(Refused, match=r"(?i)is a directory"):
        await client()
    assert staging.calls == []


async def test_kubernetes_master_is_refused_where_kubectl_would_use_it(home, monkeypatch, staging):
    monkeypatch.setenv("KUBERNETES_MASTER", staging.url)
    with pytest.raises(Refused, match="KUBERNETES_MASTER is not supported"):
        await ours()
    home.config()
    await ours()
    assert staging.call.authorization == "Bearer it"
