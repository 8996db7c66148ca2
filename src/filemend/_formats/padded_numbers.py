"""The cells of a workbook that show a number with zeros before or after it, as `007` or `2020.10`.

Such zeros are part of a name or an id. The library that reads the values gives no formats.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from defusedxml.ElementTree import iterparse


class Padding(NamedTuple):
    """The fewest digits before the point, and after it."""

    whole: int
    decimals: int

    def spelled(self, number: float) -> str | None:
        """None if that would round it."""
        width = self.whole + bool(self.decimals) + self.decimals + (number < 0)
        text = f"{number:0{width}.{self.decimals}f}"
        return text if float(text) == number else None


# By row and column, counted from 0.
Paddings = dict[tuple[int, int], Padding]

# The part for positive numbers, and then any spaces that line it up.
_FORMAT = re.compile(r"#*(0*)(?:\.(0*)#*)?(?:_.| )*(?:;.*)?")
_BUILT_IN_FORMATS = {"2": "0.00"}
_SHOWN = re.compile(r"([0-9]+)(?:[.,]([0-9]+))?")
_REFERENCE = re.compile(r"([A-Z]+)([0-9]+)")


def paddings_in(book: ZipFile) -> dict[str, Paddings]:
    """By the name of their sheet."""
    return _of_ods(book) if "content.xml" in book.namelist() else _of_xlsx(book)


def _of_xlsx(book: ZipFile) -> dict[str, Paddings]:
    if not (styles := _padding_styles(book)):
        return {}
    relations = _elements(book, "xl/_rels/workbook.xml.rels", "Relationship")
    targets = {one.get("Id"): posixpath.join("/xl", one.get("Target", "")) for one in relations}
    return {
        sheet.get("name", ""): _of_sheet(book, target[1:], styles)
        for sheet in _elements(book, "xl/workbook.xml", "sheet")
        if (target := targets.get(_attribute(sheet, "id")))
    }


def _padding_styles(book: ZipFile) -> dict[str, Padding]:
    """By the number with which a cell names its style."""
    formats, styles = dict(_BUILT_IN_FORMATS), {}
    for group in _elements(book, "xl/styles.xml", "numFmts", "cellXfs"):
        if _name(group.tag) == "numFmts":
            formats |= {one.get("numFmtId", ""): one.get("formatCode", "") for one in group}
            continue
        for number, style in enumerate(group):
            zeros = _FORMAT.fullmatch(formats.get(style.get("numFmtId", ""), ""))
            if zeros and (len(zeros[1]) > 1 or zeros[2]):
                styles[str(number)] = Padding(len(zeros[1]), len(zeros[2] or ""))
    return styles


def _of_sheet(book: ZipFile, member: str, styles: dict[str, Padding]) -> Paddings:
    """A row or a cell that does not say where it is follows the one before."""
    found, row = {}, -1
    for cells in _elements(book, member, "row"):
        row, column = int(cells.get("r", row + 2)) - 1, -1
        for cell in cells:
            column += 1
            if reference := _REFERENCE.fullmatch(cell.get("r", "")):
                letters = enumerate(reversed(reference[1]))
                column = sum((ord(letter) - ord("@")) * 26**at for at, letter in letters) - 1
            if len(cell) and (padding := styles.get(cell.get("s", "0"))):
                found[row, column] = padding
    return found


def _of_ods(book: ZipFile) -> dict[str, Paddings]:
    """Each cell holds the text that it shows."""
    sheets, found, row = {}, Paddings(), 0
    for element in _elements(book, "content.xml", "table-row", "table"):
        if _name(element.tag) == "table":
            sheets[_attribute(element, "name")], found, row = found, {}, 0
            continue
        rows, column = range(row, row + int(_attribute(element, "number-rows-repeated") or 1)), 0
        for cell in element:
            columns = range(column, column + int(_attribute(cell, "number-columns-repeated") or 1))
            if padding := _shown_padding(cell):
                found |= {(one, other): padding for one in rows for other in columns}
            column = columns.stop
        row = rows.stop
    return sheets


def _shown_padding(cell: Element) -> Padding | None:
    value = _attribute(cell, "value")
    shown = value and _SHOWN.fullmatch("".join(cell[-1].itertext()).strip() if len(cell) else "")
    if not shown or float(shown[0].replace(",", ".")) != float(value):
        return None
    whole, decimals = shown.groups("")
    is_padded = whole.startswith("0") or decimals.endswith("0")
    return Padding(len(whole), len(decimals)) if is_padded else None


def _elements(book: ZipFile, member: str, *names: str) -> Iterator[Element]:
    """Each is whole until the next is taken."""
    if member in book.namelist():
        with book.open(member) as file:
            for _, element in iterparse(file):
                if _name(element.tag) in names:
                    yield element
                    element.clear()


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if _name(key) == name), "")


def _name(tag: str) -> str:
    """Without its namespace, in which the dialects of a format differ."""
    return tag.rpartition("}")[2]
