// __NAME__: __WORDS__ words of __BITS__ bits, all of which can be read at once on `words`.
// To write a word, raise its bit of `write` for one cycle. Give `data` in the next cycle, and let it settle in that
// cycle's first half. The word must not be used in that cycle, and holds the data from the cycle after.
// verilator lint_off TIMESCALEMOD
module __NAME__ (
    input wire clk,
    input wire [__WORDS__-1:0] write,
    input wire [__BITS__-1:0] data,
    output wire [__WORDS__*__BITS__-1:0] words
);
  localparam WORDS = __WORDS__;
  localparam BITS = __BITS__;

__CELLS__`else
  reg [WORDS-1:0] open;
  reg [WORDS*BITS-1:0] stored;
  integer w;

  always @(posedge clk) begin
    open <= write;
    // The outer test spares a simulator the loop in most cycles.
    if (|open) for (w = 0; w < WORDS; w = w + 1) if (open[w]) stored[w*BITS+:BITS] <= data;
  end

  assign words = stored;
`endif
endmodule
