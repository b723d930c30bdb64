"""The part of a target's error message that gives the reason, and shorter forms of it for a title.

A shorter form is the start of the reason, and a statement in itself or else marked as cut.
"""

from __future__ import annotations

import re

_LONGEST_MESSAGE = 2000  # characters. What follows is a dump of a graph or of a stack.
_SHORTEST = 18  # characters. A shorter piece of a reason no longer tells it.

_WRAPPING = re.compile(
    "|".join(
        (
            r"^\W*(?:\w*(?:Error|Exception|Warning)|Fail|error|Invalid[A-Z]\w+|NotImplemented): ",
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |\[\w+Error\] |Inference error\(s\): |\(op_type:[^)]*\): ",
            r"Exception during \w+: |Non-zero status code .*? Status Message: |This is an invalid model\. ",
            r"Type Error: |In Node, .* , Error |Node \([^)]*\) Op \(\w+\) |^Node ?[^ ]* \(\w+\): ",
            r"Node\([^)]*\) with schema\(\w*::|(?<=:\d)\)(?= has )|(?<=:\d\d)\)(?= has )",
            r"Converted model failed validation for target opset \d+: |it panics in \w+: |TMVA-SOFIE: ",
            r"Type inference failed: (?:Node '[^']*' \(\w+\): |Invalid type inference: Node '[^']*' )?",
            r"the C\+\+ does not compile: |layer '[^']*' \(\w+\): ",
            r"OpenCV\([^)]*\) |(?:^|(?<=: ))error: |\(-\d+:(?!Assertion)[\w ]+\) ?",
            r" ?in function '.*|DNN/[\w/]+: | : ErrorContext\(.*",
            r"loc\(.*?\): |<unknown>:\d+: |^\[[\d:]+\] |^\w+:\S+: (?=[A-Z])",
            # A place in the source, with the name or the C++ signature of the function there.
            r"\S+\.(?:cc|cpp|h|hpp|rs|py|mlir):\d+(?::\d+)?(?:: (?:\w+: (?=\w))?"
            r"| (?:[\w:<>*&]+ ){0,3}?[\w:<>]*::[\w<>]+\([^()]*\)(?: const)?(?: \[with [^\]]*\])? "
            r"| [A-Z]\w+ )",
        )
    )
)
"""The exception's type, status codes, paths and the like. They say where something failed, and not why."""
_ONLY_WRAPPING = re.compile(
    r"(?i)^(?:exception from|while (?:validating|running|loading)|check '.*' failed at|frontend api"
    r"|model wasn't fully|-- |summary:|traceback|\(raised as|error invoking|error code|diagnostics:)"
    r"|cannot be loaded by|callback has thrown|^\W*$"
)
"""Whole lines of that kind."""
_FAILED_CHECK = re.compile(
    r"\(-\d+:Assertion failed\) (.+)|[Aa]ssertion `(.+?)` failed|Condition failed: `(.+?)`"
    r"|(?:Check failed: \((.+)\) is|(.+) was) false|^\(expected: '(.+?)'\)|^'([^']+)'$|Check '(.+)' failed"
    r"|Check failed: (.+?) \(\S+ vs\. \S+\)"
)
_QUOTED_CODE = re.compile(r"(?<=Condition failed: )`[^`]+`")
_AFTERTHOUGHT = re.compile(
    r"(?<=[^.][^.\s])(?<! vs)\.(?:\s|(?=[A-Z][a-z]+ )|$)| \(expected: |, hint: |, however "
)
"""Where the reason ends, and details or advice begin."""
_CLAUSE = re.compile(r", |: | (?:with|for|in dimension|in node|as output|but) ")
"""Where a reason can end early and still be a sentence."""
_COMPLAINT = re.compile(
    r"(?i)\b(?:not|no|cannot|must|only|should|expects?|invalid|inconsistent|differ\w*"
    r"|mismatch\w*|exceeds|out of|refuses|without)\b"
)
"""The words with which a reason says what is wrong."""
_WORDS_OF_A_COMPLAINT = 4  # As in "must be topologically sorted" or "bound to different types".
_DUMP = re.compile(r" (?:\d+, ){6,}\d+\.*|[\U0001F300-\U0001FAFF] \S+")
"""A run of elements, or a value after a pictograph. With these a tool prints a tensor for debugging."""
_ASSERTION = "assertion "


def reason_of(message: str) -> str:
    """The sentence of an error message that says what is wrong, or else the check that failed."""
    message = message[:_LONGEST_MESSAGE]
    if "\nCaused by:" in message:  # Rust's chain of errors, whose innermost comes last.
        causes = message.partition("\nCaused by:")[2]
        message = re.split(r"\n +\d+: ", causes)[-1]
    message = _QUOTED_CODE.sub(lambda code: " ".join(code[0].split()), message)  # It may span lines.
    lines = [" ".join(line.split()).lstrip("> ") for line in _DUMP.sub("", message).splitlines()]
    for line in lines:
        if _ONLY_WRAPPING.search(re.sub(r"^\w+: ", "", line)):
            continue
        if reason := _reason_in(_WRAPPING.sub("", line).strip()):
            leads_into_a_list = line.endswith(f"{reason}:")
            return "" if leads_into_a_list else reason
    checks = (_FAILED_CHECK.search(line) for line in reversed(lines))
    return next((_as_assertion(check) for check in checks if check), "")


def _reason_in(line: str) -> str:
    """A line's first sentence. Of a failed check that is its message, if it has one."""
    if check := _FAILED_CHECK.search(line):
        rest = line[check.end() :].lstrip(".:, ")
        if len(re.findall(r"\b[A-Za-z]{2,}\b", rest)) < 2:
            return _as_assertion(check)
        line = rest
    line = re.sub(r"^\w+: (?=\w+ )", "", line)  # The name of the function that complains.
    return _AFTERTHOUGHT.split(line)[0].strip(".,: ")


def _as_assertion(check: re.Match[str]) -> str:
    return _ASSERTION + next(group for group in check.groups() if group)


def is_a_bare_check(reason: str) -> bool:
    """Whether a reason is only the source of a check that failed, with no words of explanation."""
    return reason.startswith(_ASSERTION)


def shortened(reason: str, room: int) -> str:
    """The longest run of a reason's clauses, from its start, that has at most `room` characters."""
    ends = [len(reason)]
    if not is_a_bare_check(reason):
        ends += [clause.start() for clause in _CLAUSE.finditer(reason) if _can_end_at(reason, clause.start())]
    return reason[: max((end for end in ends if end <= room), default=0)]


def cut_short(reason: str, room: int) -> str:
    """The start of a reason up to the end of a word, with an ellipsis. Empty if too little of it fits."""
    end = max((word.end() for word in re.finditer(r"\S+", reason) if word.end() < room), default=0)
    return f"{reason[:end]}…" if end >= _SHORTEST else ""


def _can_end_at(reason: str, end: int) -> bool:
    """Whether the start of a reason has its complaint, and leaves no bracket open."""
    head = reason[:end]
    has_complaint = _COMPLAINT.search(head) is not None
    if reason[end] == ":" and len(head.split()) < _WORDS_OF_A_COMPLAINT and not has_complaint:
        return False  # It only announces what follows.
    if not has_complaint and (reason.startswith((",", " with "), end) or _COMPLAINT.search(reason)):
        return False  # The point may come later.
    is_closed = all(head.count(opening) == head.count(closing) for opening, closing in ("()", "[]", "{}"))
    return end >= _SHORTEST and is_closed and not head.endswith((" ", " not", " is", " are"))
