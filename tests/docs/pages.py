"""What the manual's pages show: code, configs, links and headings."""

import json
import re
from collections import Counter
from functools import cache

from markdown_it import MarkdownIt

from fleet.settings.gcp import GcpSettings
from fleet.shared.merge import merged
from tests.support.configs import ROOT, SHIPPED

PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _inline(page, kind):
    return [child for token in _tokens(page) for child in token.children or () if child.type == kind]


def _blocks(page, *languages):
    return [token.content for token in _tokens(page) if token.type == "fence" and token.info in languages]


def scripts(page):
    """Of a console session, only what was typed."""
    sessions = (block.replace("\\\n", " ").splitlines() for block in _blocks(page, "console"))
    typed = ("\n".join(line for line in lines if line.startswith("$ ")) for lines in sessions)
    return [*_blocks(page, "sh", "bash", "yaml"), *typed]


def mentions(page):
    """The code within sentences and tables that starts with a command of ours."""
    return [token.content for token in _inline(page, "code_inline") if token.content.startswith("muster ")]


def contexts(page):
    """Each config. A block of only some keys is put into the shipped config, and other JSON only has to parse."""
    for block in _blocks(page, "json"):
        if block.startswith('"'):
            part = json.loads(f"{{{block}}}")
            in_place = {"gcp": part} if part.keys() <= GcpSettings.model_fields.keys() else part
            yield merged(json.loads(SHIPPED.read_text())["context"], in_place)
        elif "context" in (document := json.loads(block)):
            yield document["context"]


def links(page):
    return [
        *(token.attrs["href"] for token in _inline(page, "link_open")),
        *(token.attrs["src"] for token in _inline(page, "image")),
    ]


def anchors(page):
    """As GitHub derives them from the headings."""
    tokens = _tokens(page)
    titles = (tokens[index + 1].children for index, token in enumerate(tokens) if token.type == "heading_open")
    slugs = Counter(re.sub(r"[^\w -]", "", "".join(part.content for part in title).lower()) for title in titles)
    return {
        slug.replace(" ", "-") + (f"-{repeat}" if repeat else "")
        for slug, count in slugs.items()
        for repeat in range(count)
    }
