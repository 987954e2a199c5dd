"""Cells that stay text in a spreadsheet, by an apostrophe before them, and those that hold its errors."""

import re

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
NEEDS_APOSTROPHE = (
    rf"^'*([-=+@#;]|[($€£]?[0-9.][-0-9.,:/e%+) ]*([ap]m?)?$|(true|false)$|{_MONTH}[-/ ]?[0-9]+$|[0-9]+[-/ ]?{_MONTH}$)"
)
"""Cells that a spreadsheet would take for a formula, a number or a date. In any case; the page uses it too."""
SPREADSHEET_ERROR = re.compile(r"#(N/?[AV]|N/D|DIV/0!|[A-ZÀ-Þ¡¿]{3,8}[!?])|Err:\d{3}")


def escaped(cell: str) -> str:
    return f"'{cell}" if re.match(NEEDS_APOSTROPHE, cell, re.IGNORECASE) else cell


def unescaped(cell: str) -> str:
    """
    >>> unescaped("'=1+1"), unescaped("'007"), unescaped("''-"), unescaped("'Tis the '80s")
    ('=1+1', '007', "'-", "'Tis the '80s")
    """
    return cell[1:] if cell.startswith("'") and re.match(NEEDS_APOSTROPHE, cell, re.IGNORECASE) else cell
