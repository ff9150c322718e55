"""The schedules that the CRD accepts."""

MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTH = "0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WEEKDAY = "0*[0-7]|sun|mon|tue|wed|thu|fri|sat"


def _field(value: str, special: str = "") -> str:
    term = f"([*]|({value})(-({value}))?)(/0*[1-9][0-9]*)?{special}"
    return f"([?]|({term})(,({term}))*)"


_FIELDS = (
    _field("0*[1-5]?[0-9]"),
    _field("0*(1?[0-9]|2[0-3])"),
    _field("0*([1-9]|[12][0-9]|3[01])", "|lw?"),
    _field(_MONTH),
    _field(_WEEKDAY, f"|0*[0-7]l|({_WEEKDAY})#[1-5]"),
)
PATTERN = f"^({'|'.join(MACROS)}|(?i:{' +'.join(_FIELDS)}))$"
