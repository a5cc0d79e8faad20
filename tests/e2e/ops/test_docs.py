"""The docs agree with the tree: their links, the paths that they name, and the index of routes."""
import re

import pytest

from stack import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

SOURCE_PATH = re.compile(
    r"(?<![\w/.-])(?:src|sql|tests|scripts|nginx|packaging|docs|\.ci)/[\w./*@-]*")

# How the index words each need that names no capability.
NEEDS = {
    "MANAGEMENT": "Management",
    "NOTHING": "Nothing",
    "CALLER": "Any caller",
    "OWN_TOKEN": "Management, or that token",
    "OWN_POLICY": "Management, or a holder of it",
    "OWN_NAMESPACE": "Any right in it",
    "SOME_VARIABLE": "variables `list`",
    "NODE_ITSELF": "The node's secret",
    "MIGRATE_TOKEN": "The migrate token",
}
IN_MIRROR = {"FORWARDS": "Nomad", "COPIES": "The copy", "ANSWERS": "allocd",
             "ANSWERS_OWN_TOKENS": "By token"}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def matches(path):
    """A word in capitals, as in tests/fuzz/TARGET, stands for any name."""
    return list(ROOT.glob(re.sub(r"\b[A-Z]{2,}\b", "*", path)))


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@every_page
def test_every_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]*)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


@every_page
def test_every_source_path_exists(page):
    paths = {path.rstrip("./") for path in SOURCE_PATH.findall(page.read_text())}
    assert [path for path in sorted(paths) if not matches(path)] == []


def test_the_architecture_has_a_line_for_every_folder():
    text = (ROOT / "docs/developing/architecture.md").read_text()
    described = {path for name in re.findall(r"^\| `(\S+)/` \|", text, re.M)
                 for path in matches(name)}
    folders = {path.parent for top in ("src", "sql", "tests")
               for path in ROOT.glob(f"{top}/*/**/*")
               if path.is_file() and path.parent.name[0].isalpha()}
    assert folders - described == set()


def constants(prefix, text):
    """CAP_READ_JOB gives `read-job`."""
    names = re.findall(rf"\b{prefix}_(\w+)", text)
    return [f"`{name.lower().replace('_', '-')}`" for name in names]


def need_of(row):
    kind = re.search(r"\bNEED_(\w+)", row)[1]
    if kind in NEEDS:
        return NEEDS[kind]
    if kind == "SCOPE":
        scope = re.search(r"\bSCOPE_(\w+)", row)[1].lower()
        return " ".join([scope, *(constants("LEVEL", row) or ["`read`"])])
    if kind == "ON_VARIABLE":
        return " ".join(["variables", *constants("VARIABLE", row)])
    need = " and ".join(" or ".join(constants("CAP", part)) for part in row.split(".and_one_of"))
    return need.replace("`as-workload`", "a workload identity")


def rows_in_route_tables():
    """The text of each row, with macros written out. A mirror's own rows come last."""
    for file in sorted(ROOT.glob("src/api/**/*.c"), key=lambda file: file.parent.name == "mirror"):
        text = re.sub(r"\b(COPIED|OF_JOB|OF_PRESENT_JOB)\(", "MIRROR_COPIES(", file.read_text())
        for name, start in re.findall(r'^#define (\w+) "(/.*)"$', text, re.M):
            text = re.sub(rf'\b{name}\s+"', f'"{start}', text)
        for table in re.findall(r"^const Route \w+\[\] = \{(.*?)^\};", text, re.M | re.S):
            yield from re.split(r"^    \{(?!0\})", table, flags=re.M)[1:]


def routes_in_code():
    for row in rows_in_route_tables():
        path = re.sub(r"\{(\w+)\.*\}", r":\1", re.search(r'"(/.*?)"', row)[1])
        in_mirror = re.search(r"\bMIRROR_(\w+)|$", row)[1] or "FORWARDS"
        for method in re.findall(r"\bHTTP_(\w+)", row):
            yield path, method.replace("WRITE", "PUT"), need_of(row), IN_MIRROR[in_mirror]


def routes_in_index():
    """What follows a semicolon in a cell is a remark for the reader."""
    text = (ROOT / "docs/using/routes.md").read_text()
    for methods, path, need, in_mirror in re.findall(
            r"^\| ([A-Z, ]+) \| `(/.*?)` \| (.*?) \| (.*?) \| \[.*\) \|$", text, re.M):
        for method in methods.split(", "):
            yield path, method, need.split(";")[0], in_mirror.split(";")[0]


def test_the_index_has_every_route_with_its_right_and_its_place_in_a_mirror():
    in_code = sorted({route[:2]: route for route in routes_in_code()}.values())
    assert ("/v1/allocations", "GET", "`read-job`", "The copy") in in_code
    assert sorted(routes_in_index()) == in_code
