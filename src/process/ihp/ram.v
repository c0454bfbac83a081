// __NAME__: IHP's RAM macro. A layout sees its ports alone, and a simulator this model.
// A_DOUT follows a read by one cycle. A_DLY must be high and the self-test off, or the model stores nothing.
// It leaves out a read during a write, which the chip never asks for.
// verilator lint_off TIMESCALEMOD
`ifdef __CELL_MACRO__
(* blackbox *)
`endif
module __NAME__ (
    input wire A_CLK,
    input wire A_MEN,
    input wire A_WEN,
    input wire A_REN,
    input wire [__ADDRESS_BITS__-1:0] A_ADDR,
    input wire [__BITS__-1:0] A_DIN,
    input wire [__BITS__-1:0] A_BM,
    input wire A_DLY,
    input wire A_BIST_CLK,
    input wire A_BIST_EN,
    input wire A_BIST_MEN,
    input wire A_BIST_WEN,
    input wire A_BIST_REN,
    input wire [__ADDRESS_BITS__-1:0] A_BIST_ADDR,
    input wire [__BITS__-1:0] A_BIST_DIN,
    input wire [__BITS__-1:0] A_BIST_BM,
    output wire [__BITS__-1:0] A_DOUT
);
`ifndef __CELL_MACRO__
  reg [__BITS__-1:0] words[0:(1<<__ADDRESS_BITS__)-1];
  reg [__BITS__-1:0] last_read;

  wire unused = &{A_BIST_CLK, A_BIST_MEN, A_BIST_WEN, A_BIST_REN, A_BIST_ADDR, A_BIST_DIN, A_BIST_BM};
  wire enabled = A_MEN && A_DLY && !A_BIST_EN;
  integer b;

  always @(posedge A_CLK) begin
    if (enabled && A_WEN) for (b = 0; b < __BITS__; b = b + 1) if (A_BM[b]) words[A_ADDR][b] <= A_DIN[b];
    if (enabled && A_REN && !A_WEN) last_read <= words[A_ADDR];
  end

  assign A_DOUT = last_read;
`endif
endmodule
