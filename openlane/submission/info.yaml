# Written by `tapegrad tapeout`. The title, author, top module and tiles come from the config's [tapeout].
yaml_version: 6

project:
  title: __TITLE__
  author: __AUTHOR__
  description: "Trains a transformer by itself: forward pass, backward pass and weight update, from PSRAM"
  language: "Verilog"
  clock_hz: __CLOCK_HZ__
  tiles: "__TILES__"
  top_module: "__TOP__"
  source_files:
__SOURCE_LIST__

pinout:
__PINOUT__
