"""English numbers as they are spoken. Where their context leaves two readings, none is guessed.

Whole numbers, years and dollars are worded as the Tacotron cleaners word them, since models were trained on that.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import gcd
from typing import NamedTuple, NoReturn, TypeAlias

from speechpack.core.errors import Fault
from speechpack.text import english_words as known
from speechpack.text.english_words import Name

_MAX_DIGITS = 21
_LONGEST_NAME = 7  # digits, in a number without commas that is not round. It may be a telephone's
_CONTEXT = 40  # characters on each side


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))


_WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)"
_FRACTION = rf"(?:\d{{1,3}}[ -])?\d+[/⁄]\d+|(?:\d{{1,3}} ?)?[{known.VULGAR_FRACTIONS}]"
_AMOUNT = rf"(?:{_FRACTION}|{_WHOLE}(?:\.\d+)?|\.\d+)"
_RANGE = rf"(?P<first>{_AMOUNT})(?:(?P<dash>[-–])(?:{_any_of(known.CURRENCIES)})?(?P<last>{_AMOUNT}))?"
_SCALE = rf"(?:[ -](?P<scale>(?i:{_any_of(set(known.SCALES.values()))}))\b)?"
_SIGN = r"(?P<sign>[-−+±])?"
_HALF_OF_DAY = r"(?P<half> ?(?i:[ap]\.m\b|[ap]m\b))"
_END = rf"(?![^\W_]|[.,:/⁄'’٫٬，．]\d|[-–−]\d|[{known.VULGAR_FRACTIONS}])"
_START = re.compile(
    rf"(?:(?<![^\s(\[\"“‘'])[-−+±])?"
    rf"(?:\bNo\. ?|#|(?:{_any_of(known.CURRENCIES)}) ?[-.]?|(?<![\w.])\."
    r"|(?<!\w)['’](?=\d0'?s|\d\d(?:$|[.,;!?]| [a-z]+\b[^'’]*$)))?"
    rf"[\d{known.VULGAR_FRACTIONS}]|(?<!\S)[&=×+](?!\S)"
)
_ARTICLES_AND_DETERMINERS = ("a", "an", *known.DETERMINERS)
_NOUN = rf"(?!(?:{_any_of(known.FUNCTION_WORDS)}) )[\w-]+"
_AFTER_A_DATE = re.compile(rf"\b(?:{known.MONTHS})\b[\w ,.]{{1,7}}$")
_AFTER_AN_ARTICLE = re.compile(  # with any adjectives after it
    rf"(?i)(?:\ban?(?: {_NOUN}){{1,3}}|(?:\b(?:{_any_of(known.DETERMINERS)})|['’]s)(?: {_NOUN})?) $"
)
_TO_MILLIONS = re.compile(r" (?:to|and|or) \D?[\d.]+ (?:thousand|[mb]illion|trillion)")
_SPACE = re.compile(r"\s")
_INCHES = re.compile(r" in\.(?:,| [a-z])| \d+ in\b")  # `in` is a word too
_WORD_BEFORE, _WORD_AFTER = re.compile(r"([^\W_]+)\.? $"), re.compile(r" ([^\W\d_]+)")


class Reading(NamedTuple):
    start: int
    stop: int
    words: str


class _Found:
    """A match of one rule, and the words around it."""

    def __init__(self, match: re.Match[str], as_tacotron: bool) -> None:
        self._match, self.as_tacotron, text = match, as_tacotron, match.string
        self.before = text[max(match.start() - _CONTEXT, 0) : match.start()]
        self.after = text[match.end() : match.end() + _CONTEXT]

    def __getitem__(self, name: str) -> str:
        return self._match.groupdict().get(name) or ""

    @cached_property
    def previous(self) -> str:
        return found[1].lower() if (found := _WORD_BEFORE.search(self.before)) else ""

    @cached_property
    def next(self) -> str:
        return found[1].lower() if (found := _WORD_AFTER.match(self.after)) else ""

    @property
    def is_before_a_noun(self) -> bool:
        """Or before any other word with a meaning of its own."""
        return bool(self.next) and self.next not in known.FUNCTION_WORDS

    @property
    def is_before_a_plural(self) -> bool:
        return self.is_before_a_noun and (self.next.endswith("s") or self.next in known.IRREGULAR_PLURALS)

    @property
    def is_after_a_name(self) -> bool:
        return self.previous not in known.FUNCTION_WORDS and bool(re.search(r"\b[A-Z]\w* $", self.before))

    def refuse(self, problem: str) -> NoReturn:
        raise Fault("unreadable_number", f"the number {self._match[0][:40]!r} {problem}; write it in words")


def _words(number: int, to: str = "cardinal") -> str:
    from num2words import num2words

    return str(num2words(number, to=to))


def _cardinal(number: int) -> str:
    if 1000 < number < 3000 and number % 100 == 0 and number != 2000:
        return f"{_words(number // 100)} hundred"
    return _words(number).replace(" and ", " ")


def _year(number: int) -> str:
    century, year = divmod(number, 100)
    if year == 0 or (century == 20 and year < 10):
        return _cardinal(number)
    return f"{_words(century)} {_with_oh(year)}"


def _with_oh(number: int) -> str:
    return f"oh {_words(number)}" if number < 10 else _words(number)


def _is_year(written: str) -> bool:
    return len(written) == 4 and written.isdecimal() and 1000 < int(written) < 3000


def _whole(written: str, found: _Found) -> int:
    if len(written) > 1 and int(written[0]) == 0:
        found.refuse("starts with a zero, so it can be read in several ways")
    if len(written.replace(",", "")) > _MAX_DIGITS:
        found.refuse("is too long to have a name")
    return int(written.replace(",", ""))


def _fraction(written: str, found: _Found) -> str:
    plain = re.sub(rf"(?=[{known.VULGAR_FRACTIONS}])", " ", written)
    *whole, top, bottom = (_whole(own, found) for own in re.findall(r"\d+", unicodedata.normalize("NFKC", plain)))
    is_a_share = found.next == "of" or found["unit"]
    is_a_score = (bottom % 5 == 0 and not is_a_share) or found.next in known.AFTER_A_SCORE
    is_dated = found.previous in known.BEFORE_A_DATE_OR_SCORE and not is_a_share
    may_be_no_fraction = not whole and "/" in written and (is_a_score or is_dated)
    is_usual = bottom in known.DENOMINATORS or (top, bottom) == (1, 10) or "/" not in written
    if not 0 < top < bottom or gcd(top, bottom) > 1 or not is_usual or may_be_no_fraction:
        found.refuse("may be a fraction, a date or a score")
    part = {2: "half", 4: "quarter"}.get(bottom) or _words(bottom, "ordinal").removeprefix("one ")
    if top > 1:
        said = f"{_words(top)} {part}s"
    elif whole:
        said = f"{'an' if bottom == 8 else 'a'} {part}"
    else:
        said = (
            part
            if found.previous in _ARTICLES_AND_DETERMINERS or (bottom == 2 and found.next in known.AFTER_HALF)
            else f"one {part}"
        )
    if whole:
        return f"{_cardinal(whole[0])} and {said}"
    if said == "one quarter" and found.next in ("past", "to"):
        return "a quarter"
    is_of_one = top > 1 and found.next in known.MEASURES and found.previous not in _ARTICLES_AND_DETERMINERS
    return f"{said} of {'an' if found.next in ('inch', 'ounce') else 'a'}" if is_of_one else said


def _amount(written: str, found: _Found) -> str:
    if re.fullmatch(_FRACTION, written):
        return _fraction(written, found)
    whole, _, decimals = written.partition(".")
    said = [_cardinal(_whole(whole, found))] if whole else []
    is_one_number = found.as_tacotron and len(decimals) == 2 and int(decimals) >= 10
    after_point = map(_words, map(int, [decimals] if is_one_number else decimals))
    return " ".join([*said, "point", *after_point] if decimals else said)


def _amounts(found: _Found) -> str:
    """With its sign, the other end of its range, and a word such as `million`."""
    said = [known.SIGNS[found["sign"]]] if found["sign"] else []
    said.append(_amount(found["first"], found))
    if found["last"]:
        said += ["and" if found.previous == "between" else "to", _amount(found["last"], found)]
    scale = known.SCALES[found["short"].lower()] if found["short"] else found["scale"]
    return " ".join(filter(None, [*said, scale]))


def _describes_a_noun(found: _Found) -> bool:
    """As in "a $5 bill", where the unit is singular."""
    if found["joint"] == "-" or re.match(r"-[^\W\d]", found.after) or found.next in known.OF_A_DENOMINATION:
        return True
    if not found.is_before_a_noun:
        if found.previous in ("a", "an") and not re.fullmatch(
            r"1,?0{2,3}", found["first"]
        ):  # "a $20", "a $5 an hour job"
            found.refuse("stands for a thing, or describes a later word")
        return False
    is_counted = found.previous in known.BEFORE_A_SIZE or found.previous.isdecimal()
    if found.previous in ("a", "an") or (is_counted and found.is_before_a_plural):
        return True
    if found.is_before_a_plural or _AFTER_AN_ARTICLE.search(found.before):
        found.refuse("may or may not describe the word after it, which decides the form of its unit")
    return False


def _with_unit(found: _Found, unit: Name) -> str:
    said = _amounts(found)
    if unit.one == unit.many:
        return f"{said} {unit.one}"
    if _describes_a_noun(found) or said.removeprefix("minus ") == "one":
        return f"{said} {unit.one}"
    if re.fullmatch(_FRACTION, found["first"]) and " and " not in said and not found["last"] and not found["scale"]:
        article = "an" if unit.one in ("ounce", "hour") else "a"
        return f"half {article} {unit.one}" if said == "one half" else f"{said} of {article} {unit.one}"
    return f"{said} {unit.many}"


def _money(found: _Found) -> str:
    if not (currency := known.CURRENCIES[found["currency"]]):
        found.refuse("has a sign that stands for several currencies")
    if found.before[-1:].isalpha():
        found.refuse("has a currency that is not known")
    if not found["scale"] and not found["short"] and _TO_MILLIONS.match(found.after):
        found.refuse("may or may not share the scale of the next one")
    main, small = currency
    if found.next in main:  # "$5 dollars"
        return _amounts(found)
    whole, _, cents = found["first"].partition(".")
    if len(cents) != 2 or found["last"] or found["scale"] or found["short"]:
        return _with_unit(found, main)
    is_singular = _describes_a_noun(found)
    counts = ((_whole(whole or "0", found), main), (int(cents), small))
    said = [f"{_cardinal(n)} {unit.one if n == 1 or is_singular else unit.many}" for n, unit in counts if n]
    return ("minus " if found["sign"] else "") + (", ".join(said) or f"zero {main.many}")


def _measure(found: _Found) -> str:
    written = found["unit"]
    if written in known.ONLY_AFTER_A_SPACE and not found["joint"]:
        found.refuse("ends in a letter that stands for several words")
    return _with_unit(found, known.UNITS[written])


def _time(found: _Found) -> str:
    hour, minute, half = int(found["hour"]), int(found["minute"] or 0), found["half"].strip()
    is_unusual = hour == 0 or hour > (12 if half else 23) or minute > 59 or (hour > 12 and minute == 0)
    is_cued = half or not minute or found.previous in ("", *known.BEFORE_A_CLOCK) or found.is_after_a_name
    if is_unusual or not is_cued or re.search(known.OF_A_RATIO, found.before + found.after):
        found.refuse("may be a time of day, a length of time or a ratio")
    needs_no_more = half or re.match(r"(?i) (o['’]clock|noon|midnight)", found.after)
    said = [_words(hour), _with_oh(minute) if minute else "" if needs_no_more else "o'clock"]
    return " ".join(filter(None, [*said, half if "." in half else " ".join(half)]))


def _numbered(found: _Found) -> str:
    if found["mark"] != "#" and found.is_before_a_noun and not re.search(r"[\w,] $", found.before):
        found.refuse("may be an answer and a count")
    return f"number {_cardinal(_whole(found['whole'], found))}"


def _short_year(found: _Found) -> str:
    """As in `class of '99`."""
    if not int(found["whole"]):
        found.refuse("may be read in several ways")
    return _with_oh(int(found["whole"]))


def _ordinal(found: _Found) -> str:
    said = _words(_whole(found["whole"], found), "ordinal")
    if not said.endswith(found["ending"].lower()):
        found.refuse("has the ending of another ordinal")
    return said


def _decade(found: _Found) -> str:
    number = int(found["whole"])
    is_short = len(found["whole"]) == 2
    if is_short and not found["mark"] and not re.search(known.BEFORE_A_DECADE, found.before):
        found.refuse("may be a decade or a count of seconds")
    if number == 0 or not (is_short or _is_year(found["whole"])):
        found.refuse("may be a decade or a count")
    said = _words(number) if is_short else _year(number)
    return f"{said[:-1]}ies" if said.endswith("y") else f"{said}s"


def _day(found: _Found) -> str | None:
    """The reading of a month's day, if it is one."""
    before = re.search(rf"\b(?:{known.MONTHS})\.? $", found.before)
    if not found["first"].isdecimal() or len(found["first"]) > 2 or not 1 <= int(found["first"]) <= 31:
        return None
    said = _words(int(found["first"]), "ordinal")
    if before and found.is_before_a_plural:
        found.refuse("may be a month's day or a count")
    if before:
        return said
    if re.match(rf" (?:{known.MONTHS})\b", found.after):
        return f"{said} of" if found.previous == "the" else f"the {said} of"
    return None


def _range(found: _Found) -> str:
    first, last = found["first"], found["last"]
    joint = "and" if found.previous == "between" else "to"
    if _is_year(first) and _is_year(last) and int(first) < int(last) and not found.is_before_a_plural:
        return f"{_year(int(first))} {joint} {_year(int(last))}"
    is_marked = found["dash"] == "–" or found["scale"] or found.previous in known.BEFORE_A_RANGE
    if not (is_marked or found.next in known.COUNTED) or _is_year(first) or _is_year(last):
        found.refuse("may be a range, a score or a code")
    return _amounts(found)


def _plain(found: _Found) -> str:
    written = found["first"]
    if found["last"]:
        return _range(found)
    if found.previous in known.BEFORE_A_TIME and re.fullmatch(r"[12]?\d\.[0-5]\d", written) and not found["scale"]:
        found.refuse("may be a time of day or a decimal number")
    is_named = found.previous == "version" or found.is_after_a_name or re.search(r"[a-z][A-Z]+ $", found.before)
    if is_named and re.search(r"\.[1-9]\d$", written) and not found["scale"] and not found.is_before_a_plural:
        found.refuse("may be a decimal number or two counts")
    if re.fullmatch(r"\.\d{2,3}", written) and found.next not in known.COUNTED:
        found.refuse("may be a decimal number, a calibre or a batting average")
    if found["sign"] or found["scale"] or not written.isdecimal():
        return _amounts(found)
    if day := _day(found):
        return day
    number = _whole(written, found)
    is_unround = len(written.rstrip("0")) > 3
    is_marked = re.search(known.OF_A_CODE, found.before) or re.match(known.OF_AN_ADDRESS, found.after)
    is_after_a_name = found.is_after_a_name and re.search(r"\w \w+ $", found.before)  # not a sentence's first word
    has_article = found.previous in _ARTICLES_AND_DETERMINERS
    is_a_label = is_after_a_name or has_article or re.search(r"[^\W\d]-$", found.before)
    is_a_model = len(written) == 3 and number % 100 and is_a_label and not found.is_before_a_plural
    is_a_code = (found.previous in known.BEFORE_A_CODE or is_marked or is_a_model) and len(written) > 2
    if is_a_code or found.after.startswith("(") or (len(written) >= _LONGEST_NAME and is_unround):
        found.refuse("may be a count or a row of digits")
    if len(written) <= 3 and re.match(r"[ \u00a0\u2009\u202f]\d{3}(?!\d)", found.after):
        found.refuse("may be one number with the digits after it, or two")
    if not _is_year(written) or _year(number) == _cardinal(number):
        return _cardinal(number)
    is_dated = found.previous in known.BEFORE_A_YEAR or bool(_AFTER_A_DATE.search(found.before))
    if found.next in known.COUNTED and not is_dated:
        return _cardinal(number)
    is_dated = is_dated or (found.previous == "the" and 1900 < number < 2100)
    if not is_dated and (found.is_before_a_plural or found.previous in known.BEFORE_A_COUNT):
        found.refuse("may be a year or a count")
    return _year(number)


def _in_a_name(found: _Found) -> str:
    """As in `MP3`, `H2O` and `3D`."""
    if len(found["whole"]) > 2 or (not found.before[-1:].isalpha() and not found["letter"]):
        found.refuse("is joined to signs or letters with which it has no one reading")
    return _cardinal(_whole(found["whole"], found)) + " " * bool(found["letter"] or found.after[:1].isalpha())


_Rule: TypeAlias = tuple[re.Pattern[str], Callable[[_Found], str]]


def _rule(pattern: str, read: Callable[[_Found], str]) -> _Rule:
    return re.compile(pattern + _END), read


_CURRENCY = rf"(?P<currency>{_any_of(known.CURRENCIES)})"
_UNIT = rf"(?P<joint>[ \u00a0\u202f-]?)(?P<unit>{_any_of(known.UNITS)})(?:(?<=[a-z])\.(?=,| [a-z(]))?"
_MONEY = _rule(rf"{_SIGN}{_CURRENCY} ?{_RANGE}(?: ?(?P<short>(?i:{_any_of(known.SCALES)}))\b)?{_SCALE}", _money)
_RULES = (
    _rule(r"(?P<alone>[&=×+])", lambda found: known.SIGNS[found["alone"]]),
    _rule(r"(?P<mark>No\. ?|#)(?P<whole>\d{1,3})", _numbered),
    _MONEY,
    _rule(rf"{_SIGN}{_RANGE}{_SCALE} ?{_CURRENCY}(?! ?\d)", _money),
    _rule(rf"(?P<hour>\d\d?):(?P<minute>\d\d){_HALF_OF_DAY}?", _time),
    _rule(rf"(?P<hour>\d\d?)(?:\.(?P<minute>\d\d))?{_HALF_OF_DAY}", _time),
    _rule(rf"(?P<whole>{_WHOLE})(?P<ending>(?i:st|nd|rd|th))", _ordinal),
    _rule(r"(?P<mark>['’])?(?P<whole>\d{1,3}0)['’]?[sS]", _decade),
    _rule(r"['’](?P<whole>\d\d)", _short_year),
    _rule(rf"{_SIGN}{_RANGE}{_SCALE}{_UNIT}", _measure),
    _rule(rf"{_SIGN}{_RANGE}{_SCALE}", _plain),
)
_IN_A_NAME = re.compile(r"(?P<whole>\d+)(?![.,:/]?\d)(?=(?P<letter>[A-KNP-WYZ]\b)?)"), _in_a_name
_AFTER_A_LETTER = (_MONEY, _IN_A_NAME)
_ELSEWHERE = (*_RULES, _IN_A_NAME)


def _is_spoken(sign: str) -> bool:
    return bool(sign) and (unicodedata.category(sign) in ("Sm", "Sc", "So", "Sk", "No") or sign in "%‰#@*/\\§′″&")


def _reading_at(text: str, start: int, as_tacotron: bool) -> Reading:
    """Of the number that begins here, with its signs and its unit."""
    is_after_a_letter = start > 0 and text[start - 1].isalpha()
    rules = _AFTER_A_LETTER if is_after_a_letter else _ELSEWHERE
    match, read = next(
        ((match, read) for pattern, read in rules if (match := pattern.match(text, start))), (None, None)
    )
    if match is None or read is None:
        _refuse_at(text, start)
    before, after = text[max(start - 3, 0) : start], text[match.end() : match.end() + 4]
    is_in_inches = (after[:1] == '"' and text.count('"', 0, start) % 2 == 0) or bool(_INCHES.match(text, match.end()))
    is_in_a_sum = re.search(r"[<>~≈≤≥] $", before) or re.match(r" [-–−x*/÷^] \d", after)
    if _is_spoken(before[-1:]) or _is_spoken(after[:1]) or is_in_inches or is_in_a_sum:
        _refuse_at(text, start)
    said = read(found := _Found(match, as_tacotron))
    if found.previous == "a" and re.match(r"one (?:hundred|thousand|[mb]illion)\b", said):  # "a $100" is a hundred
        said = said.removeprefix("one ")
    return Reading(start, match.end(), " " * is_after_a_letter + said)


def _refuse_at(text: str, start: int) -> NoReturn:
    written = re.split(r"\s", text[max(start - 10, 0) : start])[-1] + text[start : start + 30].split()[0]
    raise Fault("unreadable_number", f"the number {written!r} is in a form that has no one reading; write it in words")


def readings(text: str, *, as_tacotron: bool = False) -> Iterator[Reading | Fault]:
    """For each number in turn, its place and its words, or why it has none."""
    position = 0
    while start := _START.search(text, position):
        try:
            reading = _reading_at(text, start.start(), as_tacotron)
            position = reading.stop
            yield reading
        except Fault as fault:
            position = space.start() if (space := _SPACE.search(text, start.end())) else len(text)
            yield fault


def english_numbers(text: str, *, as_tacotron: bool = False) -> str:
    """Spell out the numbers in English text. Raises a ``Fault`` for one that may be read in several ways.

    Tacotron reads two decimals as one number, as some people do.

    >>> english_numbers("$3.50 on the 21st, in 1905")
    'three dollars, fifty cents on the twenty-first, in nineteen oh five'
    """
    pieces, position = [], 0
    for reading in readings(text, as_tacotron=as_tacotron):
        if isinstance(reading, Fault):
            raise reading
        pieces += [text[position : reading.start], reading.words]
        position = reading.stop
    return "".join([*pieces, text[position:]])
