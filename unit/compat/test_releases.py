"""The check of the recorded releases, and proof that it catches each way to break a sample."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from ci.config_files import project
from compat import __main__ as command
from compat import libvirt_host, release, samples
from mockprovider import statefile
from vmoperator.api import names
from vmoperator.core import identity, owned, restore
from vmoperator.providers.libvirt import naming


async def test_every_recorded_release_is_kept():
    found = await release.breaks()
    assert not found, "\n".join(["Undo these, or see compat/accepted.yaml:", *found])


@pytest.fixture(scope="module")
def _recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("releases") / "1.0.0"
    release.record(path)
    return path


@pytest.fixture
def recorded(_recorded, tmp_path):
    return shutil.copytree(_recorded, tmp_path / "releases" / _recorded.name)


def rewrite(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def execute(recorded, statement):
    with closing(sqlite3.connect(recorded / samples.STATE)) as db, db:
        db.execute(statement)


async def findings(recorded, patience=samples.PATIENCE):
    return "\n".join(await samples.breaks(recorded, patience))


async def test_a_fresh_record_checks_clean_and_is_left_as_it_was(recorded):
    before = {path: path.read_bytes() for path in recorded.iterdir()}
    assert await release.breaks(recorded.parent) == []
    assert {path: path.read_bytes() for path in recorded.iterdir()} == before


def test_the_samples_hold_annotations_statuses_and_stamps(recorded):
    objects = json.loads((recorded / samples.OBJECTS).read_bytes())
    machines = json.loads((recorded / samples.MACHINES).read_bytes())
    web = next(body for body in objects if body["metadata"]["name"] == "web")
    intent = json.loads(web["metadata"]["annotations"][names.INTENT_ANNOTATION])
    machine = next(machine for machine in machines if machine["id"] == web["status"]["id"])
    assert machine["tags"][names.TOKEN_TAG] == intent["token"]
    assert {"Secret", "Service", "EndpointSlice"} <= {body["kind"] for body in objects}


async def test_every_release_is_checked_and_only_an_accepted_finding_passes(recorded, tmp_path):
    shutil.copytree(recorded, recorded.with_name("1.1.0"))
    rewrite(recorded / release.SURFACE, '"metric workqueue_depth"', '"metric depth"')
    execute(recorded.with_name("1.1.0"), "PRAGMA user_version = 1000")
    surface, sample = await release.breaks(recorded.parent)
    assert surface == "1.0.0: metric depth: is gone"
    assert sample.startswith("1.1.0: the mock: Cannot use the state file")

    accepted = tmp_path / "accepted.yaml"
    accepted.write_text("[{finding: 'metric depth: is gone', why: It was never served.}]")
    assert len(await release.breaks(recorded.parent, accepted)) == 1


async def test_a_renamed_stamp_is_caught(recorded, monkeypatch):
    monkeypatch.setattr(names, "NAME_TAG", "vmoperator-object")
    found = await findings(recorded, patience=1)
    assert "upgrade: object VirtualMachine/web status" in found
    assert "stamps alone: object VirtualMachine/web status id" in found


async def test_a_renamed_finalizer_is_caught(recorded, monkeypatch):
    monkeypatch.setattr(names, "CLEANUP_FINALIZER", f"{names.GROUP}/cleanup")
    assert "object VirtualMachine/web cannot be deleted" in await findings(recorded, patience=0.3)


async def test_another_form_of_token_is_caught(recorded, monkeypatch):
    monkeypatch.setattr(identity, "_prefix", lambda owner: "v2-")
    assert f"{names.INTENT_ANNOTATION} token was" in await findings(recorded)


async def test_an_annotation_that_no_longer_parses_is_caught(recorded):
    rewrite(recorded / samples.OBJECTS, r"\"site\"", r"\"place\"")
    assert f"{names.INTENT_ANNOTATION} place is gone" in await findings(recorded)


async def test_other_names_for_owned_objects_are_caught(recorded, monkeypatch):
    monkeypatch.setattr(owned, "digest", lambda *parts, length: "0" * length)
    assert "status serviceName was" in await findings(recorded)


async def test_machines_that_the_mock_drops_are_caught(recorded, monkeypatch):
    monkeypatch.setattr(statefile, "MIGRATIONS", (*statefile.MIGRATIONS, "DELETE FROM machines"))
    found = await findings(recorded)
    assert "upgrade: the operator sent a request to create" in found
    assert "stamps alone: the operator sent a request to create" in found


async def test_tokens_that_the_mock_forgets_are_caught(recorded, monkeypatch):
    monkeypatch.setattr(statefile, "MIGRATIONS", (*statefile.MIGRATIONS, "DELETE FROM keys"))
    assert "no longer leads to it" in await findings(recorded)


async def test_another_form_of_restore_record_is_caught(recorded, monkeypatch):
    monkeypatch.setattr(restore, "digest", lambda *parts, length: "0" * length)
    assert "stamps alone: the operator sent a request to restore" in await findings(recorded)


def test_another_name_on_a_libvirt_host_is_caught(monkeypatch):
    sample = libvirt_host.sample()
    monkeypatch.setattr(naming, "PREFIX", "vmo-")
    assert "the root volume was named 'vmoperator-" in "\n".join(libvirt_host.breaks(sample))


@pytest.mark.parametrize("word", ["startOwed", "gateway", "/machine"])
def test_a_libvirt_record_that_is_not_wholly_read_is_caught(word):
    sample = libvirt_host.sample()
    sample["domain"] = sample["domain"].replace(word, f"{word}Once")
    assert list(libvirt_host.breaks(sample)) == ["the record is no longer read as it was written"]


def test_a_version_is_recorded_once(tmp_path, monkeypatch):
    command.main(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [project()["version"]]
    with pytest.raises(SystemExit, match="is recorded already"):
        command.main(tmp_path)


def test_a_kind_with_no_sample_stops_the_record(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "crds", lambda: [{"spec": {"names": {"kind": "Disk"}}}])
    with pytest.raises(SystemExit, match="No sample of Disk"):
        command.main(tmp_path)
    assert not any(tmp_path.iterdir())
