"""The form of `/files`: from what people type into its fields to the conditions of `--where`."""

import re
from collections.abc import Callable, Mapping

from filemend._query.conditions import fault_in
from filemend._query.quantities import parse_size
from filemend._rules.extensions import type_of

_TOP_LEVEL_TYPES = "application", "audio", "font", "image", "message", "model", "text", "video"
_UNIT_WITHOUT_BYTES = re.compile(r".*[0-9]\s*[kmgtp]i?", re.IGNORECASE)
_QUOTED = re.compile(r"""(["'])(.+)\1""")


def _of_type(text: str) -> str:
    """`pdf`, `.jpg` and `images` are types too."""
    word = text.lower().removeprefix("*.").removeprefix(".")
    if not re.fullmatch(r"[\w.+-]+", word):
        return f"mimetype={text}"
    for one in word, word.removesuffix("s"):
        if mimetype := f"{one}/*" if one in _TOP_LEVEL_TYPES else type_of(one):
            return f"mimetype={mimetype}"
    return f"mimetype=*{word}*"


def _of_folder(text: str) -> str:
    """What is no whole path may lie anywhere."""
    name = quoted[2] if (quoted := _QUOTED.fullmatch(text)) else text
    is_whole = name.startswith(("/", "file:")) or "://" in name
    return f"path={name}" if is_whole else f"folder={name.removeprefix('./').removeprefix('~/')}"


def _size(text: str) -> str:
    return f"{text}B" if _UNIT_WITHOUT_BYTES.fullmatch(text) else text


_CONDITIONS: dict[str, Callable[[str], str]] = {
    "words": "word={}".format,
    "volume": "volume={}".format,
    "folder": _of_folder,
    "type": _of_type,
    "missing": "missing:{}".format,
    "from": lambda text: f"size>={_size(text)}",
    "to": lambda text: f"size<={_size(text)}",
    "result": "result={}".format,
    "unchecked": "checked<{}".format,
    "copies": lambda text: "copies>1" if text == "several" else f"copies={text}",
}


def filters_in(query: Mapping[str, str]) -> dict[str, str]:
    given = {name: query.get(name, "").strip() for name in ("text", *_CONDITIONS, "where")}
    return {name: value for name, value in given.items() if value}


def conditions_of(filters: Mapping[str, str]) -> list[str]:
    return [condition for _, condition in _by_field(filters)]


def faults_of(filters: Mapping[str, str]) -> dict[str, str]:
    """By the name of its field, each as a sentence."""
    faults = {}
    for name, condition in _by_field(filters):
        if name not in faults and (fault := fault_in(condition)):
            quoted = f"`{condition.strip()}`: " if name == "where" else ""
            faults[name] = f"{quoted}{fault}." if quoted else f"{fault[0].upper()}{fault[1:]}."
    least, most = (parse_size(_size(filters.get(name, ""))) for name in ("from", "to"))
    if least is not None and most is not None and least > most:
        faults["to"] = "That is less than the size to start from."
    return faults


def _by_field(filters: Mapping[str, str]) -> list[tuple[str, str]]:
    chosen = [(name, form(filters[name])) for name, form in _CONDITIONS.items() if name in filters]
    lines = filter(str.strip, filters.get("where", "").splitlines())
    return [*chosen, *(("where", line) for line in lines)]
