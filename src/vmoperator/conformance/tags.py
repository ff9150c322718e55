"""Checks of tags, which hold the proof of ownership."""

from dataclasses import replace

from vmoperator.conformance.check import check
from vmoperator.conformance.outcomes import refused, same
from vmoperator.conformance.resources import alike, carries
from vmoperator.conformance.run import CheckRun
from vmoperator.driver import ProviderResource, Retag, names

# Each create has such a tag beside the ownership tags, and a release removes it.
MADE_FROM = {names.MADE_FROM_TAG: "0123456789" * 10}
# With these too, a resource has all the tags that the operator may give it at its create.
FURTHER = MADE_FROM | {
    names.ACCOUNT_TAG: "0123456789abcdef",
    names.CREATED_TAG: "2030-01-01T00:00:00Z",
    names.EXPECTED_VOLUMES_TAG: " ".join(["012345"] * 16),
}
ODD = {
    "xml": '<a b="c">&amp; ]]></a>',
    "quotes": "'one' \"two\" \\ $(three); {four}",
    "url": "a=b&c=%20+d?e#f,g",
    "spaces": " two  words ",
    "empty": "",
    "example.com/<Zürich> & 'co'": "žluťoučký 雪 🙂",
}


@check()
async def retag_merges(t: CheckRun) -> None:
    removed = {"removed": "1", **MADE_FROM}
    before = await t.machine(tags={"kept": "1", "changed": "1", **removed})
    retag = Retag({"changed": "2", "added": "2", "never": None, **dict.fromkeys(removed)})
    tags = {k: v for k, v in before.tags.items() if k not in removed}
    tags |= {"changed": "2", "added": "2"}
    after = await t.change(before, retag)
    alike("after a Retag", after, replace(before, tags=tags))
    await t.changes_nothing(after, retag)
    await t.lists([after], t.ours | {"changed": "2"})
    await t.lists([], t.ours | {"removed": "1"})


@check()
async def retag_obeys_its_precondition(t: CheckRun) -> None:
    machine = await t.machine(tags={"holder": "a"})
    for only_if in (
        {"holder": "b"},
        {"holder": None},
        {"absent": ""},
        {"holder": "a", "absent": "a"},
    ):
        call = t.driver.update(machine.id, Retag({"holder": "c"}, only_if))
        await refused(f"a Retag only if {only_if}", call, for_good=False)
        alike("after a refused Retag", await t.read(machine.id), machine)
    machine = await t.change(machine, Retag({"holder": "c"}, {"holder": "a", "absent": None}))
    same("a tag whose precondition held", machine.tags.get("holder"), "c")


@check()
async def tags_keep_odd_text(t: CheckRun) -> None:
    machine = await t.machine(tags=ODD)
    carries("the tags from create", machine.tags, ODD)
    await t.lists([machine], t.ours | ODD)
    backwards = {key: value[::-1] for key, value in ODD.items()}
    machine = await t.change(machine, Retag(backwards, only_if=ODD))
    carries("the tags from Retag", machine.tags, backwards)


def renaming(t: CheckRun, resource: ProviderResource) -> Retag:
    """The change that gives the resource to a new object."""
    _, new = t.ownership_tags()
    old = {key: resource.tags[key] for key in names.OWNERSHIP_TAGS}
    swapped = {key: new[key] for key in (names.NAME_TAG, names.TOKEN_TAG)}
    return Retag({**swapped, names.RENAMED_FROM_TAG: old[names.NAME_TAG]}, only_if=old)
