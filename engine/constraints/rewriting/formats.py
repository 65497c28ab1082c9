"""Formats as regexes, where llguidance's own are too lax or cannot be used."""

from engine.constraints.subschemas import Schema, demand

_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DATE = (
    "(([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])-"
    "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    f"|([0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]+)?([zZ]|[+-]{_MINUTE})"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_LONGEST_HOSTNAME = 253
SPELLINGS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[tT]{_TIME}",
    "uuid": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
}


def rewrite_format(node: Schema) -> None:
    """llguidance allows the year 0, 29 February in every year, and a 60th second at any time.

    It also allows a host name of any length.
    """
    if node.get("format") == "hostname":
        demand(node, {"maxLength": _LONGEST_HOSTNAME})
    if node.get("format") in ("date", "time", "date-time"):
        demand(node, {"pattern": f"^{SPELLINGS[node['format']]}$"})
