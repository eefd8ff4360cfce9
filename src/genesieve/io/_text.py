"""A user's file as bytes or as text, within the stated limits. Imports nothing heavy."""

import gzip
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from genesieve._core import memory
from genesieve._messages import InputError

PathLike: TypeAlias = str | os.PathLike[str]

MOST_BYTES, MOST_LINES, LONGEST_LINE = 2**33, 10**7, 2**26
WORKBOOK, HDF5 = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"\x89HDF"  # how such files begin
SMALLER = "Convert it to a sparse .h5ad, or keep fewer genes."


@dataclass(frozen=True)
class File:
    """A user's file or, written ``book.xlsx::Name``, one worksheet of it."""

    path: Path
    worksheet: str | None = None

    @classmethod
    def at(cls, path: PathLike) -> "File":
        """Find a file that must exist."""
        whole = Path(path).expanduser()
        book, _, worksheet = str(whole).partition("::")
        file = cls(whole) if whole.exists() else cls(Path(book), worksheet or None)
        if not file.path.exists():
            raise FileNotFoundError(f"There is no file {file.path}.")
        return file

    def __str__(self) -> str:
        return self.path.name + (f"::{self.worksheet}" if self.worksheet else "")

    @property
    def suffix(self) -> str:
        """The extension in lower case, ignoring ``.gz``."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def error(self, problem: str, *remedies: str, line: int | None = None) -> InputError:
        """Describe a fault of this file."""
        return InputError(f"{self}{f', line {line:,}' if line else ''}: {problem}", *remedies)

    def begins(self, start: bytes | tuple[bytes, ...]) -> bool:
        """Whether the bytes on disk begin so. Names mislead: browsers unpack, and keep ``.gz``."""
        with self.path.open("rb") as stream:
            return stream.read(8).startswith(start)

    def require_room(self, n_bytes: int, n_lines: int = 0) -> None:
        """Refuse content that is past the limits, or would not fit in memory as a table."""
        if n_bytes > MOST_BYTES or n_lines > MOST_LINES:
            limit = f"{MOST_BYTES >> 30} GiB or {MOST_LINES:,} lines"
            raise self.error(f"this holds more than {limit}, the most that is read.", SMALLER)
        memory.require(4 * n_bytes + 200 * n_lines, f"Reading even the start of {self}", SMALLER)

    def content(self) -> bytearray:
        """Read and unpack, piece by piece so that a refusal comes early."""
        data, n_lines, last_break = bytearray(), 0, 0
        try:
            with (gzip.open if self.begins(b"\x1f\x8b") else open)(self.path, "rb") as stream:
                while piece := stream.read(2**20):
                    data += piece
                    n_lines += piece.count(b"\n", 0, 2**16) * max(len(piece) >> 16, 1)  # about
                    if b"\n" in piece or b"\r" in piece or data.startswith(HDF5):
                        last_break = len(data)
                    if len(data) - last_break >= LONGEST_LINE:
                        problem = f"a line is over {LONGEST_LINE >> 20} MiB, the most that is read."
                        raise self.error(problem, "Save it as a table, with a line for each row.")
                    self.require_room(len(data), n_lines)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.error(f"this is not a whole gzip file ({error}). Copy it again.") from None
        return data

    def lines(self, content: bytearray) -> list[str]:
        """Decode the content of a text file."""
        from charset_normalizer import from_bytes

        match = from_bytes(bytes(content), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None or "\0" in (text := str(match)):
            remedy = "Save it as text (in Excel, 'CSV UTF-8') or as .xlsx."
            raise self.error("this is not text in UTF-8, UTF-16 or Windows-1252.", remedy)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.split("\n")
