"""The English words that signs stand for, and those that show how a number or an abbreviation beside them is read."""

from typing import NamedTuple


class Name(NamedTuple):
    one: str
    many: str


def _name(text: str) -> Name:
    """From `foot/feet`, or from a singular whose first word takes an `s`."""
    one, _, many = text.partition("/")
    first, space, rest = one.partition(" ")
    return Name(one, many or f"{first}s{space}{rest}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SIGNS = {"-": "minus", "−": "minus", "+": "plus", "±": "plus or minus", "&": "and", "=": "equals", "×": "times"}
SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
VULGAR_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
DENOMINATORS = (2, 3, 4, 5, 6, 8, 16, 32, 64, 100, 1000)

_DOLLAR, _POUND = (_name("dollar"), _name("cent")), (_name("pound"), _name("penny/pence"))
_EURO, _RUPEE = (_name("euro"), _name("cent")), (_name("rupee"), _name("paisa/paise"))
CURRENCIES = {
    "$": _DOLLAR,
    "USD": _DOLLAR,
    "£": _POUND,
    "GBP": _POUND,
    "€": _EURO,
    "EUR": _EURO,
    "₹": _RUPEE,
    "¥": None,
}

_UNITS = {
    "percent/percent": "%",
    "plus/plus": "+",
    "cent": "¢",
    "degree": "° deg",
    "degree Celsius": "°C ℃ degC",
    "degree Fahrenheit": "°F ℉ degF",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km",
    "square meter/square meters": "m² m2",
    "square kilometer/square kilometers": "km² km2",
    "cubic meter/cubic meters": "m³ m3",
    "foot/feet": "ft",
    "yard": "yd yds",
    "mile": "mi",
    "milligram": "mg",
    "gram": "g",
    "kilogram": "kg kgs",
    "ounce": "oz",
    "pound": "lb lbs",
    "milliliter": "ml mL",
    "liter": "l L",
    "teaspoon": "tsp",
    "tablespoon": "tbsp",
    "mile per hour": "mph",
    "kilometer per hour": "km/h kph",
    "meter per second": "m/s",
    "millisecond": "ms",
    "second": "s sec secs",
    "minute": "min mins",
    "hour": "h hr hrs",
    "hertz/hertz": "Hz",
    "kilohertz/kilohertz": "kHz",
    "megahertz/megahertz": "MHz",
    "gigahertz/gigahertz": "GHz",
    "kilobyte": "kB KB",
    "megabyte": "MB",
    "gigabyte": "GB",
    "terabyte": "TB",
    "decibel": "dB",
    "volt": "V",
    "watt": "W",
    "kilowatt": "kW",
    "megawatt": "MW",
    "kilowatt hour/kilowatt hours": "kWh",
}
UNITS = {sign: _name(name) for name, signs in _UNITS.items() for sign in signs.split()}
UNITS |= {sign.lower(): name for sign, name in UNITS.items() if sign.lower().endswith(("hz", "kwh", "°c", "°f"))}
ONLY_AFTER_A_SPACE = _words("m s l L")

MONTHS = (
    "January|February|March|April|May|June|July|August|September|October|November|December"
    "|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept|Sep|Oct|Nov|Dec"
    "|(?i:january|february|april|june|july|september|october|november|december)"
)
DETERMINERS = _words("the this that my your his her its our their another each every")
FUNCTION_WORDS = DETERMINERS | _words(
    """a an these those i you he she it we they me him us them who which what when where while why how there here
    and or but nor so yet if as than then because since until unless although though whereas perhaps thus
    is was are were be been has had have does did do will would can could shall should may might must
    of in on at by for from to with without into onto over under near about after before between through towards toward
    across along around down up off out per plus less more not now also only just too again ago away apart back
    today yesterday tomorrow long wide high tall deep thick"""
)
BEFORE_A_TITLE = FUNCTION_WORDS | _words(
    "dear ask asked call called meet met see saw thank tell told said says visit visited hello oh well yes no please"
)
"""These name no street, even where they have a capital."""
IRREGULAR_PLURALS = _words("people men women children feet sheep cattle")
COUNTED = IRREGULAR_PLURALS | _words(
    """seconds minutes hours days weeks months years times miles yards inches meters metres kilometers kilometres acres
    pounds dollars euros tons tonnes grams degrees percent pages words points"""
)
OF_A_DENOMINATION = _words("bill bills note notes coin coins")
BEFORE_A_YEAR = _words("in since until till year circa early late mid spring summer autumn winter")
BEFORE_A_COUNT = _words("nearly almost exactly only than least cost costs totalling totaling")
BEFORE_A_RANGE = _words("from between pages ages aged serves makes")
BEFORE_A_TIME = _words("at until till before after by from since")
BEFORE_A_CLOCK = BEFORE_A_TIME | _words(
    "s is was the to and or for about around between past nearly almost only now said"
)
BEFORE_A_CODE = _words("call dial airbus boeing extension flight highway room route suite")
BEFORE_A_SIZE = _words("into two three four five six seven eight nine ten twelve several many")
BEFORE_A_DATE_OR_SCORE = _words("on by due dated rated score scored scoring rating got gets it")
AFTER_A_SCORE = _words("stars marks points rating correct right")
MEASURES = _words("cup teaspoon tablespoon pint inch mile pound ounce")
BEFORE_A_DECADE = r"(?i)\b(?:the|my|your|his|her|our|their|early|late|mid|0s and)[ -]$"
OF_A_RATIO = r"(?i)\b(?:ratio|scale|odds|dilut|score|minutes|hours|seconds)"
OF_A_CODE = r"(?i:\b(?:code|pin|zip|number|password)(?: is| was|:)?) $|, [A-Z]{2} $"
OF_AN_ADDRESS = r"(?: [A-Z][\w.]*){1,3} (?:Street|St|Avenue|Ave|Road|Rd|Lane|Drive|Dr|Boulevard|Blvd|Way)\b"
AFTER_HALF = _words("a an the past way")
