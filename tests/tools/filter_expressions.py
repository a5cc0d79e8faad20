"""Seeded filter expressions about given records, drawn from the whole of Nomad's grammar."""
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Steps = tuple[str, ...]
Roots = dict[str, Any]

NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_/]*")
WORD = re.compile(rf"{NAME.pattern}(\.{NAME.pattern}|\.[0-9]+)*")
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")

# Members that a get may leave out of every record.
OMITTED: Roots = {
    "NextAllocation": "", "PreviousAllocation": "", "FollowupEvalID": "", "DeploymentID": "",
    "DesiredDescription": "", "PreemptedByAllocation": "", "PreemptedAllocations": [],
    "AllocStates": [], "DeploymentStatus": None, "RescheduleTracker": None, "NetworkStatus": None,
    "DesiredTransition": {"Migrate": None, "Reschedule": None},
}
ODD_VALUES = [
    "", " ", "0", "1", "-1", "-0", "+1", "00", "08", "1.0", "1e1", "1_6", "_1", "0x", "0x_10",
    "0x1p4", ".5", "2.5", "16", "inf", "NaN", "1e999", "t", "F", "TRUE", "tRUE", "false", "nil",
    "not", "in", "and", "any", "empty", "9223372036854775808", "18446744073709551616", "a", "c",
    "-9223372036854775808", "é", "\0", "/", "/var", "/var/tmp", "/bin/sh", "a.b", "x/y", "x-y",
]
ODD_PATTERNS = [
    "", ".", "^$", "(", "[a", "a**", r"\d+", r"^\w+$", r"\bone\b", r"\pL{3}", r"\p{Greek}", r"\s",
    "(?i)ZOË", "(?s)one.line", "(?m)^line", "one.line", "[[:upper:]]", r"\x00", "^a.b$", r"\Q.\E",
    "(?P<n>e)", "(?<n>e)", r"(a)\1", "(?=a)", "a{1001}", "a{,2}", r"e\z", r"\Ae", "(?U)a+", "a|",
    "^.{36}$", r"[^\x00-\x7f]", r"\PL", r"\B", r"(?P<n>a)|(?P<n>e)", r"\p{^Lu}", r"[\d-z]",
]
ODD_SELECTORS = ["Job.Meta.absent", 'Job.Meta[""]', "TaskStates.absent", "Job.Datacenters.5",
                 "Job.Datacenters.00", 'Job.Datacenters["0x0"]', 'Job.Datacenters[""]',
                 'Job.Datacenters["-1"]', "Job.Datacenters.x", "TaskStates.absent.State"]


def children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return [(str(n), item) for n, item in enumerate(value)] if isinstance(value, list) else []


def parts(value: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    for name, child in children(value):
        yield (*steps, name), child
        yield from parts(child, (*steps, name))


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def spaced(self, template: str, *words: str) -> str:
        """In the template, a space is white space and a tilde is optional white space."""
        def space(found: re.Match[str]) -> str:
            odd = ["  ", "\t", "\n", " \r\n"] + ["", "", ""] * (found[0] == "~")
            return self.random.choice(odd) if self.chance(0.15) else " "
        return re.sub("[ ~]", space, template).format(*words)

    def quoted(self, text: str) -> str:
        if "`" not in text and "\0" not in text and self.chance(0.25):
            return f"`{text}`"

        def spell(letter: str) -> str:
            if letter not in '"\\\n\0' and not self.chance(0.03):
                return letter
            forms = [f"\\U{ord(letter):08x}", f"\\u{ord(letter):04X}",
                     "".join(f"\\x{byte:02x}" for byte in letter.encode()),
                     "".join(f"\\{byte:03o}" for byte in letter.encode())]
            return self.random.choice(forms + 4 * {"\\": ["\\\\"], "\n": ["\\n"]}.get(letter, []))
        return '"' + "".join(map(spell, text)) + '"'

    def literal(self, text: str) -> str:
        if (WORD.fullmatch(text) or NUMBER.fullmatch(text)) and self.chance(0.5):
            return text
        return self.quoted(text)

    def selector(self, steps: Steps) -> str:
        escaped = [step.replace("~", "~0").replace("/", "~1") for step in steps]
        if all(re.fullmatch(r"[\w.~:|-]+", step) for step in escaped) and self.chance(0.15):
            return '"/' + "/".join(escaped) + '"'
        return steps[0] + "".join(
            f".{step}" if (NAME.fullmatch(step) or step.isdigit()) and self.chance(0.85)
            else self.spaced("[~{}~]", self.quoted(step)) for step in steps[1:])

    def spelling(self, value: Any) -> str:
        """Mostly a way to write the value."""
        if self.chance(0.15) or not isinstance(value, (str, int, float)):
            return self.random.choice(ODD_VALUES)
        if isinstance(value, bool):
            return self.random.choice(["true", "false", "1", "0", "T", "f", "True", "FALSE"])
        if isinstance(value, int):
            return self.random.choice([f"{value}", f"{value}", f"{value + 1}", f"{value:#x}",
                                       f"{value:#o}", f"0{value:o}", f"{value:_}", f"{value:#_b}"])
        if isinstance(value, float):
            return self.random.choice([repr(value), value.hex(), f"{value:.17e}"])
        return value[:80]

    def piece(self, text: str) -> str:
        start = self.random.randint(0, len(text))
        return text[start:start + self.random.randint(1, 8)]

    def pattern(self, value: Any) -> str:
        if self.chance(0.4) or not isinstance(value, str):
            return self.random.choice(ODD_PATTERNS)
        piece = self.piece(value)
        return self.random.choice([piece, re.escape(piece), "^" + re.escape(value[:3]),
                                   "(?i)" + re.escape(piece).upper(), re.escape(value[-3:]) + "$"])

    def inside(self, value: Any) -> str:
        if isinstance(value, str) and self.chance(0.8):
            return self.piece(value)
        if not children(value):
            return self.spelling(None)
        key, item = self.random.choice(children(value))
        return self.spelling(key if isinstance(value, dict) else item)

    def pick(self, roots: Roots, collection: bool = False) -> tuple[Steps, Any]:
        """A part of a record, with every depth about as likely as any other."""
        by_depth = defaultdict(list)
        for steps, value in parts(roots):
            # Nomad holds a payload compressed, and a get shows it plain.
            if steps[-1] == "Payload" and value:
                continue
            is_record = isinstance(value, dict) and all(key[:1].isupper() for key in value)
            if not collection or isinstance(value, (list, dict)) and not is_record:
                by_depth[len(steps)].append((steps, value))
        choices = list(by_depth.values()) or [list(parts(roots))]
        return self.random.choice(self.random.choice(choices))

    def term(self, roots: Roots) -> str:
        steps, value = self.pick(roots)
        selector = self.selector(steps)
        if self.chance(0.03):
            selector = self.random.choice(ODD_SELECTORS)

        everything = ["==", "in", "matches", "empty", "nil"]
        suited = {str: everything[:4], list: ["in", "empty"], dict: ["in", "empty", "nil"],
                  type(None): ["empty", "nil"]}.get(type(value), ["=="])
        test = self.random.choice(everything if self.chance(0.12) else suited)
        negation = "not " * self.chance(0.4)
        if test == "==":
            template = "{}~!=~{}" if negation else "{}~==~{}"
            return self.spaced(template, selector, self.literal(self.spelling(value)))
        if test == "in":
            template = self.random.choice(["{1} %sin {0}", "{0} %scontains {1}"]) % negation
            return self.spaced(template, selector, self.literal(self.inside(value)))
        if test == "matches":
            return self.spaced("{} %smatches {}" % negation, selector,
                               self.literal(self.pattern(value)))
        return self.spaced("{} is " + negation + test, selector)

    def quantifier(self, roots: Roots, depth: int) -> str:
        steps, value = self.pick(roots, collection=not self.chance(0.05))
        if not children(value) or isinstance(value, dict) and next(iter(value))[:1].isupper():
            names, bound = "x", {"x": ""}
        else:
            key, item = self.random.choice(children(value))
            first: Any = key if isinstance(value, dict) else int(key)
            k, v = self.random.sample(["k", "v", "x", "x/y", "all", "Name", "Job"], 2)
            names, bound = self.random.choice([
                (k, {k: first if isinstance(value, dict) else item}), (f"{k}~,~_", {k: first}),
                (f"{k}~,~{v}", {k: first, v: item}), (f"_~,~{v}", {v: item})])
        outer = {name: roots[name] for name in ("k", "v", "JobID") if name in roots}
        body = self.expression({**outer, **bound}, depth - 1)
        return self.spaced("{} {} as " + names + " {{~{} }}", self.random.choice(["any", "all"]),
                           self.selector(steps), body)

    def operand(self, roots: Roots, depth: int) -> str:
        if self.chance(0.12):
            return self.spaced("not {}", self.operand(roots, depth))
        if depth > 0 and self.chance(0.25):
            return self.spaced("(~{}~)", self.expression(roots, depth - 1))
        return self.term(roots)

    def expression(self, roots: Roots, depth: int = 2) -> str:
        if depth > 0 and self.chance(0.25):
            return self.quantifier(roots, depth)
        text = self.operand(roots, depth)
        while self.chance(0.3):
            joint = self.random.choice(["and", "or"])
            if joint == "or" and depth > 0 and self.chance(0.2):
                return self.spaced("{} or {}", text, self.quantifier(roots, depth))
            text = self.spaced("{} {} {}", text, joint, self.operand(roots, depth))
        return text

    def mistyped(self, text: str) -> str:
        """With one sign added, or one that is not part of a name taken away."""
        at = self.random.choice([found.start() for found in re.finditer(r"[^\w./]|$", text)])
        added = self.random.choice(["", "", *"() \"'`{},-="])
        return text[:at] + added + text[at + (not added):]

    def about(self, record: Roots) -> str:
        text = self.expression({**OMITTED, **record})
        return self.mistyped(text) if self.chance(0.05) else text
