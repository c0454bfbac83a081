// __NAME__: IHP's RAM macro. A layout sees its ports alone, and a simulator this model.
// A_DOUT follows a read by one cycle. A_DLY must be high and the self-test off, or the model stores nothing.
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
  wire [__BITS__-1:0] written = (A_DIN & A_BM) | (words[A_ADDR] & ~A_BM);

  always @(posedge A_CLK) begin
    if (enabled && A_WEN) words[A_ADDR] <= written;
    if (enabled && A_REN) last_read <= A_WEN ? written : words[A_ADDR];
  end

  assign A_DOUT = last_read;
`endif
endmodule
