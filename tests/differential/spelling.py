"""One text for two dialects: `«ours¦theirs»` is `ours` for furl and `theirs` for PostgreSQL."""

import re

_CHOICE = re.compile("«([^¦]*)¦([^»]*)»")


def choice(ours: str, theirs: str) -> str:
    return f"«{ours}¦{theirs}»"


def for_furl(text: str) -> str:
    return _CHOICE.sub(r"\1", text)


def for_postgres(text: str) -> str:
    return _CHOICE.sub(r"\2", text)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
