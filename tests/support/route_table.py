"""The GET routes, read from the source, so that a new one is walked without being listed."""
import re

from stack import ROOT

ROW = re.compile(r'\{HTTP_GET[A-Z_ |]*,\s*"(/[^"]*)"(.*?)(?=\{HTTP_|\{0\})', re.DOTALL)


def get_routes():
    """Each pattern that is served outside a mirror, with whether it takes the common read path."""
    text = "".join(path.read_text() for path in (ROOT / "src/api").rglob("*.c")
                   if path.parent.name != "mirror")
    text = text.replace('OF_ALLOC "', '"/v1/client/allocation/{id}/')
    found = {pattern: not re.search(r"\.unshared|RELAYED|AUDITED", rest)
             for pattern, rest in sorted(ROW.findall(text))}
    assert len(found) > 40
    return found
