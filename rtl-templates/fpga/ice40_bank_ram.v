// __NAME__: one bank of the data memory, in an iCE40 UltraPlus's SPRAM of 16,384 words of 16 bits.
// Wider words take two SPRAMs, side by side. The ports are those of the generated file that this one replaces.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter WORDS = 2,
    parameter ADDRESS_BITS = 1,
    parameter BITS = 16,
    parameter PARTS = 1
) (
    input wire clk,
    input wire [PARTS-1:0] write,
    input wire read,
    input wire [ADDRESS_BITS-1:0] address,
    input wire [BITS-1:0] write_data,
    output wire [BITS-1:0] read_data
);
  localparam BLOCKS = (BITS + 15) / 16, PART = BITS / PARTS;
  // An SPRAM has a write enable for each nibble, so each part of a word must start at the start of a nibble.
  localparam STRIDE = 16 * BLOCKS / PARTS;

  wire [13:0] block_address = address;
  wire [16*BLOCKS-1:0] to_blocks, from_blocks;
  wire [4*BLOCKS-1:0] nibbles;

  genvar n;
  generate
    for (n = 0; n < PARTS; n = n + 1) begin : parts
      assign to_blocks[n*STRIDE+:STRIDE] = write_data[n*PART+:PART];
      assign nibbles[n*STRIDE/4+:STRIDE/4] = {(STRIDE / 4) {write[n]}};
      assign read_data[n*PART+:PART] = from_blocks[n*STRIDE+:PART];
    end
    for (n = 0; n < BLOCKS; n = n + 1) begin : blocks
      SB_SPRAM256KA block (
          .CLOCK(clk),
          .CHIPSELECT(read || |write),
          .ADDRESS(block_address),
          .WREN(|write),
          .MASKWREN(nibbles[4*n+:4]),
          .DATAIN(to_blocks[16*n+:16]),
          .DATAOUT(from_blocks[16*n+:16]),
          .STANDBY(1'b0),
          .SLEEP(1'b0),
          .POWEROFF(1'b1)
      );
    end
  endgenerate
endmodule
