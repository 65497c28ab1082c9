"""Numbers as people write them, and one spelling for each value, so that they compare as text."""

import unicodedata
from decimal import Decimal
from fractions import Fraction

import regex

CJK = r"\u3040-\u30ff\u4e00-\u9fff"  # Chinese and Japanese, which put no spaces between words
# After an operand, a dash is a subtraction, a range or a hyphen. Anywhere else it is a sign.
SIGN = rf"(?:(?<![\w)\]}}%°-])|(?<=[{CJK}]))-"
_DECIMAL = r"""(?:
    [1-9][0-9]{0,2} (?:\.[0-9]{3})+ (?:,[0-9]+|\.[0-9]{3}(?![0-9]))  # 1.234,5 and 1.234.567
  | [1-9][0-9]{0,2} (?:,[0-9]{2}){0,4} (?:,[0-9]{3}(?![0-9]))+ (?:\.[0-9]+)?  # 1,200.5
  | (?<![0-9],) (?![0-9]+,[0-9]+,[0-9]) [0-9]+,[0-9]+ (?![0-9]|\.[0-9])  # 2,5 but not 1,2,3
  | [0-9]+ (?:\.[0-9]+)?
  | (?<![\w.)]) \.[0-9]+
) (?:[eE][-+]?[0-9]{1,2}(?!\w))?"""
NUMERAL = rf"""(?:
    [0-9]+ (?: (?::[0-9]+)+ | (?:/[0-9]+){{2,}} )  # a time, a ratio or a date is read whole
  | (?:{SIGN})? (?:
        [0-9]{{1,3}} [ ] [0-9]{{1,2}}/[0-9]{{1,2}} (?![0-9/])  # 2 1/2
      | √? {_DECIMAL} (?: [/^] -? √? {_DECIMAL} )?
    )
)"""
_NUMERAL_OR_EXPONENT = regex.compile(rf"\^-?[0-9]+ | ({NUMERAL})", regex.VERBOSE)
_FRACTION = regex.compile(r"(-?)(?:([0-9]{1,3}) )?([0-9.,]{1,30})/(-?[0-9.,]{1,30})")
_THOUSANDS_BY_COMMAS = regex.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{2})*(,[0-9]{3})+(\.[0-9]+)?")
_THOUSANDS_BY_POINTS = regex.compile(r"[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+|\.[0-9]{3})")
_PLAIN_NUMBER = regex.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_RESPELLINGS = [
    (regex.compile(pattern), plain)
    for pattern, plain in (
        (r"\d", lambda digit: str(unicodedata.decimal(digit[0], digit[0]))),
        (r"(?<=[0-9])(?=[¼-¾⅐-⅞]|\\[dt]?frac)", " "),  # 2½ is 2 1/2
        (r"[¼-¾⅐-⅞]", lambda fraction: unicodedata.normalize("NFKC", fraction[0])),
        (r"\\?[$€£¥]", ""),
        (r"[\u2010-\u2013\u2212\uff0d]", "-"),
        (r"\{,\}", ","),
        (r"\\sqrt\{(\w+)\}", r"√\1"),
        (r"\^\{(-?\w+)\}", r"^\1"),
        (r"\\[dt]?frac(?:\{(-?[\w.√]+)\}\{(-?[\w.√]+)\}|([0-9])([0-9]))", r"\1\3/\2\4"),
        (r"\u2044|(?<=[0-9]) / (?=[0-9])", "/"),
        (r"(?i)(?<![0-9] )\b(?:minus|negative) (?=[0-9])", "-"),
        (r"(?<=[0-9])(?:['’\u00a0\u2009\u202f]| (?=0))(?=[0-9]{3}\b)", ""),  # 1’200 and 1 000
        (r"(?<=[(\[]-?[0-9]{1,9}),(?=[0-9]{1,2}[)\]])", ", "),  # (2,5) is a pair
    )
]


def with_plain_numerals(text: str) -> str:
    """ASCII digits, minus signs and fractions, in place of their typeset forms. No currencies."""
    for pattern, plain in _RESPELLINGS:
        text = pattern.sub(plain, text)
    return text


def as_number(answer: str) -> str | None:
    """The value of a text that is a decimal number and nothing else, such as $1,200 or 2,5 %."""
    text = regex.sub(r"(?<=[0-9])\s(?=[0-9]{3}\b)", "", with_plain_numerals(answer))
    return _decimal(_bare(text))


def as_value(answer: str) -> str | None:
    """Like `as_number`, but it may be a fraction too."""
    return as_number(answer) or _fraction(_bare(with_plain_numerals(answer)))


def spelling(numeral: str) -> str:
    """Of a match of `NUMERAL`. 1/2 and 0,50 are both 0.5, while 10:30 and 2^8 stay as they are."""
    return _decimal(numeral) or _fraction(numeral) or numeral


def last_number(text: str) -> str:
    """The exponent of a name or a unit, as in 5 m^2, is not a number of its own."""
    found = [*filter(None, _NUMERAL_OR_EXPONENT.findall(with_plain_numerals(text)))]
    return spelling(found[-1]) if found else ""


def _bare(text: str) -> str:
    return text.strip().removesuffix(".").strip("%").removesuffix("\\").strip()


def _decimal(text: str) -> str | None:
    if _THOUSANDS_BY_COMMAS.fullmatch(text):
        text = text.replace(",", "")
    elif _THOUSANDS_BY_POINTS.fullmatch(text):
        text = text.replace(".", "")
    text = text.replace(",", ".")
    return _written(Decimal(text)) if _PLAIN_NUMBER.fullmatch(text) else None


def _fraction(text: str) -> str | None:
    """As a decimal where that is exact, and otherwise in its lowest terms."""
    if (match := _FRACTION.fullmatch(text)) is None:
        return None
    sign, whole, above, below = match[1], match[2], _decimal(match[3]), _decimal(match[4])
    if above is None or below is None or below == "0":
        return None
    value = int(whole or 0) + Fraction(above) / Fraction(below)
    value = -value if sign else value
    decimal = Decimal(value.numerator) / value.denominator
    return _written(decimal) if Fraction(decimal) == value else str(value)


def _written(number: Decimal) -> str:
    text = format(number, "f")
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    return "0" if text == "-0" else text
