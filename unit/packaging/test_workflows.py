"""What actionlint does not check: who may write, and which code runs."""

import re

import yaml

from ci.config_files import ROOT, project
from ci.pythons import PYTHONS

WORKFLOWS = {p.stem: yaml.safe_load(p.read_bytes()) for p in ROOT.glob(".github/workflows/*.yaml")}


def test_no_job_that_a_pull_request_reaches_can_write_or_read_a_secret():
    for workflow in WORKFLOWS.values():
        assert workflow["permissions"] == {"contents": "read"}
    jobs = WORKFLOWS["ci"]["jobs"]
    assert jobs["publish"]["if"] == "github.event_name == 'push'"
    for name, job in jobs.items():
        if "permissions" in job or "secrets." in str(job):
            assert "publish" in (name, job.get("needs"))


def test_every_outside_action_is_pinned_by_commit():
    texts = [path.read_text() for path in ROOT.glob(".github/**/*.yaml")]
    actions = re.findall(r"uses: ([^.\s]\S*)", "\n".join(texts))
    assert actions
    assert [each for each in actions if not re.search("@[0-9a-f]{40}$", each)] == []


def test_the_unit_tests_run_on_the_oldest_python_and_on_that_of_the_image():
    image = re.search(r"BASE_IMAGE=python:([\d.]+)", (ROOT / "Dockerfile").read_text())[1]
    oldest = project()["requires-python"].removeprefix(">=")
    tested = WORKFLOWS["ci"]["jobs"]["pythons"]["strategy"]["matrix"]["python"]
    assert [PYTHONS[each].version.rpartition(".")[0] for each in tested] == [oldest, image]
