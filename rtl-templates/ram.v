// __NAME__: all of the chip's RAM is made of this module. Replace it to use a foundry's macros.
//
// It has one write port and one read port. If PARTS is 2, `write` has an enable for each half of a word.
// `read_data` comes one cycle after `read`, and the chip uses it in that cycle only. A read may give anything
// if its word is written in the same cycle, has never been written, or lies past the last word.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter WORDS = 2,
    parameter ADDRESS_BITS = 1,
    parameter BITS = 1,
    parameter PARTS = 1
) (
    input wire clk,
    input wire [PARTS-1:0] write,
    input wire [ADDRESS_BITS-1:0] write_address,
    input wire [BITS-1:0] write_data,
    input wire read,
    input wire [ADDRESS_BITS-1:0] read_address,
    output reg [BITS-1:0] read_data
);
  localparam PART = BITS / PARTS;

  (* no_rw_check *) reg [BITS-1:0] words[0:WORDS-1];

  always @(posedge clk) begin
    if (write[0]) words[write_address][PART-1:0] <= write_data[PART-1:0];
    if (PARTS == 2 && write[PARTS-1]) words[write_address][BITS-1-:PART] <= write_data[BITS-1-:PART];
    if (read) read_data <= words[read_address];
  end
endmodule
