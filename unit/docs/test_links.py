"""Relative links in the manual lead somewhere."""

from urllib.parse import unquote, urlsplit

import pytest

from unit.docs import manual


def broken_links(page):
    broken = []
    for link in manual.links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        anchored = url.fragment and target.suffix == ".md"
        if not target.exists() or (anchored and url.fragment not in manual.anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_each_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `run` command, again\n```\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Twice\n# Twice\n"
        "[a](other.md#the-run-command-again) [b](#twice-1) [c](https://example.com/x.md)\n\n"
        "| Table |\n|---|\n| [d](gone.md) [e](other.md#comment) [f](#twice-2) |\n"
    )
    assert broken_links(page) == ["gone.md", "other.md#comment", "#twice-2"]
