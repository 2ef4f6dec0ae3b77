"""The names of columns and levels: when two are the same, and how a formula spells them."""

import re
import unicodedata

from fitline.errors import shell_word

IDENTIFIER = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"


def loosely(name: str) -> str:
    """What the spellings of one column's name share."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def twin_key(level: str) -> str:
    """What levels share that differ only in letter case, a last full stop or full-width letters."""
    plain = level if level.isascii() else unicodedata.normalize("NFKC", level)
    return plain.lower().rstrip(".。") or level


def formula_name(name: str) -> str:
    return name if re.fullmatch(IDENTIFIER, name) else "`" + name.replace("`", "``") + "`"


def formula_hint(text: str) -> str:
    """A piece of a formula for a message. Backticks get the quotes that keep a shell from them."""
    return shell_word(text) if "`" in text else text
