"""What every error message must be like."""

import re

_LONGEST = 400
_POSITION = re.compile(r"line \d+, column \d+|at the end of the statement")
_FLAWS = {
    "names a type as Arrow does": re.compile(
        r"\b(U?Int(8|16|32|64)|Float(16|32|64)|(Large)?Utf8(View)?|Decimal(32|64|128|256)|Date(32|64)|Boolean"
        r"|(Large)?Binary(View)?|Null|Timestamp(Micro|Nano|Milli)?([Ss]econd)?\(|Interval(\(|Month)|Duration|List\()"
    ),
    "shows a name of furl's or DataFusion's insides": re.compile(
        r"furl_|\b__\w|(?i:datafusion|arrow|internal error|physical|logical ?plan|coerc|schema error|signature)"
    ),
    "shows a Rust value": re.compile(
        r"\w \{ \w+:|\b(Some|Ok|Err|Column|Literal|Ident)\(|\bNone\b|\w::[A-Z][a-z]|\.rs\b"
    ),
    "is more than one sentence": re.compile(r"[a-z)\"'][.?!] +[A-Z]|\\n[\sA-Z\\]"),
}


def flaw(message: str, *, needs_position: bool) -> str | None:
    for what, pattern in _FLAWS.items():
        if pattern.search(message):
            return what
    if len(message) > _LONGEST:
        return "is too long"
    if needs_position and not _POSITION.search(message):
        return "gives no position"
    return None


def gist(message: str) -> str:
    """The message without what varies between statements, to count it by."""
    message = re.sub(r"^worker [\d.:]+ ", "worker: ", message)
    message = _POSITION.sub("", message).replace(" ()", "")
    return re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`|\bt\d+\.\w+|(?<![\w.])-?\d[\d.e+]*""", "_", message)[:90]
