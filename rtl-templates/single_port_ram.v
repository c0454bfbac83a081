// __NAME__: a RAM with one port, which either reads or writes in each cycle. Replace it to use a foundry's macros.
//
// If PARTS is 2, `write` has an enable for each half of a word. `read_data` comes one cycle after `read`, and the
// chip uses it in that cycle only. A read may give anything if there is a write in the same cycle, or if its word
// has never been written or lies past the last word.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter WORDS = 2,
    parameter ADDRESS_BITS = 1,
    parameter BITS = 1,
    parameter PARTS = 1
) (
    input wire clk,
    input wire [PARTS-1:0] write,
    input wire read,
    input wire [ADDRESS_BITS-1:0] address,
    input wire [BITS-1:0] write_data,
    output reg [BITS-1:0] read_data
);
  localparam PART = BITS / PARTS;

  (* no_rw_check *) reg [BITS-1:0] words[0:WORDS-1];

  always @(posedge clk) begin
    if (write[0]) words[address][PART-1:0] <= write_data[PART-1:0];
    if (PARTS == 2 && write[PARTS-1]) words[address][BITS-1-:PART] <= write_data[BITS-1-:PART];
    if (read && !(|write)) read_data <= words[address];
  end
endmodule
