r"""The user's own pattern, as the `regex` module reads it. This is the final check.

It shares nothing with pattern.py, whose work it checks. The pattern keeps its structure, and only
what the module would take in another sense is marked: ASCII classes, `$`, `{` and `\x{…}`.
"""

import regex

_SET = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]"
_BRACED = r"\\[pP]\{[^}]{0,99}\}|\\[xu]\{(?P<code>[0-9A-Fa-f]+)\}"
_NO_CHARACTER = r"\p{Cs}"  # the surrogates


def _as_ascii(name: str) -> str:
    """A class that holds no other character, or that holds them all if it is a negated one."""
    is_negated = name[1].isupper() or name.startswith("[:^")
    return rf"(?-i:\P{{ASCII}})|[{name}]" if is_negated else rf"(?=(?-i:\p{{ASCII}}))[{name}]"


def compiled(pattern: str, flags: str = "", ascii_classes: str = "dws") -> "regex.Pattern[str]":
    """`ascii_classes` has the letters of the classes that mean ASCII, as `\\b` always does."""
    flags = "".join(flag for flag in flags if flag in "imsx")
    every_flag = flags + "".join(regex.findall(r"\(\?([a-z]+)", pattern))
    comment = r"\(\?#[^)]*+\)" + (r"|#[^\n]*+" if "x" in every_flag else "")
    letters = ascii_classes + ascii_classes.upper()

    def in_set(text: str) -> str:
        classes = []

        def member(found: "regex.Match[str]") -> str:
            if found[0][0] == "[" or found[0][1] in letters:
                classes.append(found[0])
                return _NO_CHARACTER
            return rf"\U{int(found['code'], 16):08x}" if found["code"] else str(found[0])

        rest = "[" + regex.sub(rf"(?s)\[:\^?[a-z]+:\]|{_BRACED}|\\.", member, text[1:])
        if not classes:
            return str(rest)
        among = "|".join(map(_as_ascii, classes))
        return f"(?:(?!{among}){rest})" if text[1] == "^" else f"(?>{among}|{rest})"

    def marked(found: "regex.Match[str]") -> str:
        text: str = found[0]
        if found["code"]:
            return rf"\U{int(found['code'], 16):08x}"
        if text[0] == "[":
            return in_set(text)
        if text[0] == "\\" and text[1] in f"{letters}bB":
            return f"(?a:{text})"
        # `$` would allow a last line break, and `{e}` would ask for a fuzzy match.
        return {r"\z": r"\Z", "$": "$" if "m" in every_flag else r"\Z", "{": r"\{"}.get(text, text)

    tokens = rf"(?s){comment}|{_SET}|{_BRACED}|\\.|\$|\{{(?![0-9,]++\}})"
    return regex.compile(f"(?V0{flags}){regex.sub(tokens, marked, pattern)}")
