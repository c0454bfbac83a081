// __NAME__: __WORDS__ words of __BITS__ bits, with every word on view at once.
// A bit of `write` comes one cycle before `data`, which comes straight from a register. The word holds
// the data from the second cycle after its enable, and must not be used in the cycle between.
// verilator lint_off TIMESCALEMOD
module __NAME__ (
    input wire clk,
    input wire [__WORDS__-1:0] write,
    input wire [__BITS__-1:0] data,
    output wire [__WORDS__*__BITS__-1:0] words
);
  localparam WORDS = __WORDS__;
  localparam BITS = __BITS__;

`ifdef SCL_sky130_fd_sc_hd
  // LibreLane defines this. A latch takes 15 um^2, where a flip-flop with an enable takes 31.
  // The latches are open for the first half of the cycle after the enable.
  genvar w, b;
  generate
    for (w = 0; w < WORDS; w = w + 1) begin : word
      wire open;
      // The constraints find the gates by this name, to keep clock buffers off their outputs.
      sky130_fd_sc_hd__dlclkp___DRIVE__ word_gate (.CLK(clk), .GATE(write[w]), .GCLK(open));
      for (b = 0; b < BITS; b = b + 1) begin : position
        sky130_fd_sc_hd__dlxtp_1 word_latch (.GATE(open), .D(data[b]), .Q(words[w*BITS+b]));
      end
    end
  endgenerate
`else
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
