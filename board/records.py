"""An image's folder, and the records of its files."""

import json
import struct
from binascii import crc32

from chip import Problem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

FORMAT_VERSION = 1
MAGIC = b"tapegrad"
END, WRITE, RUN, LOSS, READ, STEP, EXPECT = range(7)
LONGEST_RECORD = 1 << 15


class Image:
    """A folder from `tapegrad image`. Its records are read one at a time."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            with open(self.path("image.json"), "rb") as file:
                self.facts = json.load(file)
        except (OSError, ValueError):
            raise Problem(f"{folder} has no image: write one with `tapegrad image`")  # noqa: B904
        if self.facts["format_version"] != FORMAT_VERSION:
            raise Problem("this image has another format: use the driver in its own folder")
        self.chip = self.facts["chip"]
        self.header = MAGIC + struct.pack("<II", FORMAT_VERSION, self.facts["image_id"])

    def path(self, name: str) -> str:
        return self.folder + "/" + name

    def records(self, name: str) -> "Iterator[tuple[int, int, int, int, int, bytes]]":
        """Each record's kind, its four arguments and its bytes, up to and including END."""
        damaged = Problem(f"{name} is damaged, or part of another image: copy the image again")
        with open(self.path(name), "rb") as file:
            if file.read(len(self.header)) != self.header:
                raise damaged
            kind = WRITE
            while kind != END:
                numbers = file.read(20)
                if len(numbers) < 20:
                    raise damaged
                kind, first, second, third, fourth = struct.unpack("<5I", numbers)
                length = second if kind in (WRITE, STEP, EXPECT) else first if kind == LOSS else 0
                data = file.read(min(length, LONGEST_RECORD))
                if kind > EXPECT or len(data) < length or (kind == WRITE and crc32(data) != third):
                    raise damaged
                yield kind, first, second, third, fourth, data
