// __NAME__: the words of a short queue. On an FPGA it is LUT RAM, and on an ASIC a register file.
//
// It has one write port and one read port. `read_data` comes one cycle after `read`, and must stay until the next
// read. A read may give anything if its word is written in the same cycle, or has never been written.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter WORDS = 2,
    parameter ADDRESS_BITS = 1,
    parameter BITS = 1
) (
    input wire clk,
    input wire write,
    input wire [ADDRESS_BITS-1:0] write_address,
    input wire [BITS-1:0] write_data,
    input wire read,
    input wire [ADDRESS_BITS-1:0] read_address,
    output reg [BITS-1:0] read_data
);
  (* no_rw_check, ram_style = "distributed" *) reg [BITS-1:0] words[0:WORDS-1];

  always @(posedge clk) begin
    if (write) words[write_address] <= write_data;
    if (read) read_data <= words[read_address];
  end
endmodule
