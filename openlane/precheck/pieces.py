"""Runs every rule of IHP's deck on a layout, a piece at a time, since it is slow on a whole one.

A macro's *interior* is all of it but a thin edge, where the layout's wires meet its pins. There
are three kinds of piece:

1. A *window* is a rectangle of the die. It is cut out with a margin, which also reaches into the
   interiors. Cutting makes false violations along the cuts, so a violation counts only if it
   touches the rectangle itself, and does not lie within an interior.
2. The layers that the layout draws over the interiors, such as that of the power stripes, with the
   macros' own shapes on them.
3. Each kind of macro alone. Its violations are the foundry's, and are counted apart.

A cut can part a net, or a transistor from its well's tie. That only makes their rules stricter.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from decks import Deck, Violation
from klayout import db

# The longest side of a window. Smaller ones spend more time on margins and on starting the deck.
WINDOW_UM = 200
# No rule on our layers must look farther than 10 um, which it does to see that a wire is so wide.
MARGIN_UM = 12
# The width of a macro's edge. Its pins are 0.26 um deep.
MACRO_EDGE_UM = 1
# Cuts lie on whole microns, and so on the manufacturing grid.
CUT_GRID_UM = 1


class Piece(NamedTuple):
    name: str
    gds: Path
    # KLayout's `flat` or `deep`. A deep run checks a repeated cell once, which pays in a macro.
    mode: str
    # Whether a violation with this marker is the piece's to report.
    owns: Callable[[db.Box], bool]


class Cutter:
    """Writes the pieces of a layout to a folder."""

    def __init__(self, gds: Path, macros: list[str], folder: Path) -> None:
        self.layout = db.Layout()
        self.layout.read(str(gds))
        self.top = self.layout.top_cell()
        self.folder = folder
        self.macros = [self.layout.cell(name) for name in macros]
        self.macro_boxes = [
            instance.bbox() for instance in self.top.each_inst() if instance.cell.name in macros
        ]
        self.interiors = [box.enlarged(-self.units(MACRO_EDGE_UM)) for box in self.macro_boxes]

    def units(self, microns: float) -> int:
        return round(microns / self.layout.dbu)

    def is_in_interior(self, box: db.Box) -> bool:
        return any(box.inside(interior) for interior in self.interiors)

    def windows(self) -> Iterator[Piece]:
        die = self.top.bbox()
        margin = self.units(MARGIN_UM)
        left_out = db.Region([interior.enlarged(-margin) for interior in self.interiors])
        for row, (bottom, top) in enumerate(self.spans(die.bottom, die.top)):
            for column, (left, right) in enumerate(self.spans(die.left, die.right)):
                window = db.Box(left, bottom, right, top)
                if not self.is_in_interior(window):
                    yield self.window(
                        f"window_{column}_{row}",
                        window,
                        db.Region(window.enlarged(margin)) - left_out,
                    )

    def window(self, name: str, window: db.Box, with_margin: db.Region) -> Piece:
        boxes = [part.bbox() for part in with_margin.decompose_trapezoids_to_region().each()]
        gds = self.write(name, self.clip(boxes), self.layout.layer_indexes())
        return Piece(
            name,
            gds,
            "flat",
            lambda marker: marker.touches(window) and not self.is_in_interior(marker),
        )

    def spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Divides a side of the die evenly among the fewest windows."""
        grid = self.units(CUT_GRID_UM)
        count = math.ceil((end - start) / self.units(WINDOW_UM))
        length = math.ceil((end - start) / count / grid) * grid
        return ((low, low + length) for low in range(start, end, length))

    def over_macros(self) -> Iterator[Piece]:
        layers = [
            layer for layer in self.layout.layer_indexes() if self.is_drawn_over_a_macro(layer)
        ]
        if layers:
            gds = self.write("over_macros", self.clip(self.macro_boxes), layers)
            yield Piece("over_macros", gds, "flat", self.is_in_interior)

    def is_drawn_over_a_macro(self, layer: int) -> bool:
        for interior in self.interiors:
            shapes = self.top.begin_shapes_rec_overlapping(layer, interior)
            shapes.unselect_cells([macro.cell_index() for macro in self.macros])
            if not shapes.at_end():
                return True
        return False

    def macros_alone(self) -> Iterator[Piece]:
        for macro in self.macros:
            yield Piece(
                macro.name,
                self.write(macro.name, macro, self.layout.layer_indexes()),
                "deep",
                lambda _: True,
            )

    def clip(self, boxes: list[db.Box]) -> db.Cell:
        """A new cell with what the layout has in these boxes, at the same coordinates."""
        cell = self.layout.create_cell(self.top.name)
        for part in self.layout.multi_clip(self.top.cell_index(), boxes):
            cell.insert(db.CellInstArray(part, db.Trans()))
        return cell

    def write(self, name: str, cell: db.Cell, layers: list[int]) -> Path:
        options = db.SaveLayoutOptions()
        options.select_cell(cell.cell_index())
        options.add_cell(cell.cell_index())
        options.deselect_all_layers()
        for layer in layers:
            options.add_layer(layer, self.layout.get_info(layer))
        path = self.folder / f"{name}.gds"
        self.layout.write(str(path), options)
        return path


def check_in_pieces(
    deck: Deck, gds: Path, macros: list[str], say: Callable[[str], None]
) -> tuple[list[Violation], list[Violation]]:
    """Gives the violations outside the macros, and those of the macros themselves."""
    cutter = Cutter(gds, macros, deck.reports)
    pieces = [*cutter.windows(), *cutter.over_macros(), *cutter.macros_alone()]
    top = cutter.top.name
    dbu = cutter.layout.dbu

    def check(piece: Piece) -> list[Violation]:
        found = deck.run(
            piece.name, {"input": str(piece.gds), "run_mode": piece.mode, "threads": "1"}
        )
        return [
            violation for violation in found if piece.owns(db.DBox(*violation.box).to_itype(dbu))
        ]

    outside: set[Violation] = set()
    inside: list[Violation] = []
    say(f"KLayout's DRC: {len(pieces)} pieces")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done, (piece, found) in enumerate(
            zip(pieces, pool.map(check, pieces), strict=True), start=1
        ):
            say(f"KLayout's DRC: {done} of {len(pieces)} pieces are checked")
            if piece.name in macros:
                inside += found
            else:
                # A violation on the border of two windows is found in both.
                outside.update(violation._replace(cell=top) for violation in found)
    return sorted(outside), inside
