"""A column's name as a formula spells it."""

import re

from fitline.errors import shell_word

IDENTIFIER = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"


def formula_name(name: str) -> str:
    return name if re.fullmatch(IDENTIFIER, name) else "`" + name.replace("`", "``") + "`"


def formula_hint(text: str) -> str:
    """A piece of a formula for a message. Backticks get the quotes that keep a shell from them."""
    return shell_word(text) if "`" in text else text
