"""Reads the files of an image, and writes a dump. Each is a header, and then a list of records."""

import json
import os
import struct
from binascii import crc32

from chip import Problem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# The newest format that this driver knows.
FORMAT_VERSION = 2
MAGIC = b"tapegrad"
# The kinds of record. A record is five 32-bit numbers: its kind and four arguments.
END, WRITE, RUN, LOSS, READ, STEP, EXPECT = range(7)
RECORD_BYTES = 20
# A damaged length must not exhaust a microcontroller's memory.
LONGEST_RECORD = 1 << 15
# The flag, in END, of a dump whose weights were trained on the host's own examples.
OWN_EXAMPLES = 1
ALL_ONES = 0xFFFFFFFF


class Image:
    """A folder from `tapegrad image`. Its records are read one at a time."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            with open(self.path("image.json"), "rb") as file:
                self.facts = json.load(file)
        except (OSError, ValueError):
            raise Problem(f"{folder} has no image: write one with `tapegrad image`")  # noqa: B904
        version = self.facts["format_version"]
        if not 1 <= version <= FORMAT_VERSION:
            raise Problem("this image has another format: use the driver in its own folder")
        self.chip = self.facts["chip"]
        self.header = MAGIC + struct.pack("<II", version, self.facts["image_id"])

    def path(self, name: str) -> str:
        return self.folder + "/" + name

    def records(self, name: str) -> "Iterator[tuple[int, int, int, int, int, bytes]]":
        """Each record's kind, its four arguments and its bytes, up to and including END."""
        with open(self.path(name), "rb") as file:
            if file.read(len(self.header)) != self.header:
                raise _damaged(name)
            checksum = crc32(self.header)
            kind = WRITE
            while kind != END:
                numbers = file.read(RECORD_BYTES)
                if len(numbers) < RECORD_BYTES:
                    raise _damaged(name)
                kind, first, second, third, fourth = struct.unpack("<5I", numbers)
                length = second if kind in (WRITE, STEP, EXPECT) else first if kind == LOSS else 0
                data = file.read(min(length, LONGEST_RECORD))
                if kind > EXPECT or len(data) < length or (kind == WRITE and crc32(data) != third):
                    raise _damaged(name)
                # An END with three zeros is that of a file which has no checksum of the whole.
                if kind == END and (second or third or fourth):
                    if numbers != _end_record(first, second, checksum):
                        raise _damaged(name)
                checksum = crc32(data, crc32(numbers, checksum))
                yield kind, first, second, third, fourth, data

    def check(self, name: str, kinds: "tuple[int, ...]") -> None:
        """Reads a whole file, and refuses it unless it is sound and has only these kinds."""
        memory_end = self.chip["memory_address"] + self.chip["memory_bytes"]
        for kind, address, length, _, _, _ in self.records(name):
            if kind != END and kind not in kinds:
                raise Problem(f"{name} is not a file for this call: it has a record of kind {kind}")
            if kind == WRITE and address + length > memory_end:
                raise _damaged(name)

    def write_dump(
        self, path: str, contents: "Iterable[tuple[int, bytes]]", step: int, flags: int
    ) -> None:
        """Writes each address and its bytes. An earlier dump stays until the new one is whole."""
        unfinished = path + ".part"
        with open(unfinished, "wb") as file:
            file.write(self.header)
            checksum = crc32(self.header)
            for address, data in contents:
                record = struct.pack("<5I", WRITE, address, len(data), crc32(data), 0) + data
                checksum = crc32(record, checksum)
                file.write(record)
            file.write(_end_record(step, flags, checksum))
        try:
            os.rename(unfinished, path)
        except OSError:
            # Windows does not rename a file over another.
            os.remove(path)
            os.rename(unfinished, path)


def _end_record(step: int, flags: int, checksum_of_the_rest: int) -> bytes:
    start = struct.pack("<3I", END, step, flags)
    checksum = crc32(start, checksum_of_the_rest)
    return start + struct.pack("<2I", checksum, checksum ^ ALL_ONES)


def _damaged(name: str) -> Problem:
    return Problem(f"{name} is damaged, or part of another image: copy the image again")
