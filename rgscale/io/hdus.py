"""A FITS file's headers, read under limits and without touching the data."""

import math
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from astropy.io import fits

from rgscale.core.errors import RgscaleError

Cards = dict[str, Any]

BLOCK = 2880
MAX_HEADER_BYTES = 16 * 2**20  # In all of a file's headers.
MAX_HDUS = 1000
# Parsing a card takes far longer than skipping it.
_USED = re.compile(
    rb"(XTENSION|EXTNAME|Z?BITPIX|Z?NAXIS\d*|[PG]COUNT|ZIMAGE|ZTILE\d|Z?BLANK|B(SCALE|ZERO|UNIT)"
    rb"|BMAJ|BMIN|BPA|SURVEY|TELESCOP|FREQ|RESTFRE?Q|RADEC?SYS|EQUINOX|EPOCH|L(ON|AT)POLE"
    rb"|C(TYPE|RVAL|RPIX|DELT|UNIT|ROTA)\d+|(PC|CD|PV)[\d_]+|[AB]P?_\w+) *="
)
_TEXT = re.compile(rb"\s*'([ -&(-~]*)'\s*(/.*)?", re.S)
_NUMBER = re.compile(rb"\s*([-+]?\d+|[-+]?(\d+\.?\d*|\.\d+)([Ee][-+]?\d+)?)\s*(/.*)?", re.S)


class Hdu(NamedTuple):
    number: int
    cards: Cards  # Those that rgscale uses, and as HISTORY the lines that name a beam.
    start: int  # Of the header.
    offset: int  # Of the data.
    size: int

    @property
    def is_tiled(self) -> bool:
        return bool(self.cards.get("ZIMAGE"))

    @property
    def sides(self) -> list[int]:
        """Of its image, from the first FITS axis on. None if it holds no image."""
        if self.is_tiled:
            return _sides(self.cards, "ZNAXIS")
        return _sides(self.cards, "NAXIS") if self.cards.get("XTENSION", "IMAGE") == "IMAGE" else []


def read_hdus(file: IO[bytes]) -> Iterator[Hdu]:
    """Raises ValueError if the file does not start as FITS."""
    start, allowed = 0, MAX_HEADER_BYTES
    for number in range(MAX_HDUS):
        file.seek(start)
        block = file.read(BLOCK)
        if not block.startswith(b"XTENSION" if number else b"SIMPLE"):
            if number:
                return
            raise ValueError("not FITS")
        cards: Cards = {"HISTORY": []}
        offset = start + BLOCK
        while not _read_block(block, cards):
            block, offset = file.read(BLOCK), offset + BLOCK
            if offset - start > allowed:
                raise RgscaleError(
                    f"its headers are over {MAX_HEADER_BYTES >> 20} MiB. Save it with less history."
                )
        sides, allowed = _sides(cards, "NAXIS"), allowed - (offset - start)
        values = math.prod(sides) * bool(sides) + int(cards.get("PCOUNT", 0))
        size = values * abs(int(cards["BITPIX"])) // 8
        if min(sides, default=0) < 0 or size < 0:
            raise ValueError("a negative size")
        yield Hdu(number, cards, start, offset, size)
        start = offset + -(-size // BLOCK) * BLOCK


def _read_block(block: bytes, cards: Cards) -> bool:
    """Whether the header ends in it. A card that cannot be parsed is skipped."""
    for at in range(0, BLOCK, 80):
        card = block[at : at + 80]
        if card[:8] == b"END     ":
            return True
        if used := _USED.match(card):
            if (value := _value(card, used.end())) is not None:
                cards[used[1].decode()] = value
        elif card.startswith(b"HISTORY") and b"BMAJ" in card.upper():
            cards["HISTORY"].append(card[8:].decode("ascii", "replace"))
    if len(block) < BLOCK:
        raise ValueError("the header has no end")
    return False


def _value(card: bytes, start: int) -> str | int | float | None:
    if number := _NUMBER.fullmatch(card, start):
        return float(number[1]) if number[2] else int(number[1])
    if text := _TEXT.fullmatch(card, start):
        return text[1].decode().rstrip()
    try:
        value = fits.Card.fromstring(re.sub(rb"[^ -~]", b" ", card).decode()).value
    except (fits.VerifyError, ValueError):
        return None
    return value if isinstance(value, str | int | float) else None


def _sides(cards: Cards, keyword: str) -> list[int]:
    return [int(cards[f"{keyword}{axis}"]) for axis in range(1, int(cards[keyword]) + 1)]
