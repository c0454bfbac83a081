// __NAME__: an iCE40's PLL, fed straight from the PLL's input pad. fast = oscillator * MULTIPLY / DIVIDE / 2^HALVINGS.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter DIVIDE = 1,
    parameter MULTIPLY = 64,
    parameter HALVINGS = 5,
    parameter FILTER_RANGE = 1
) (
    input wire oscillator,
    output wire fast,
    output wire locked
);
  localparam [3:0] DIVR = DIVIDE - 1;
  localparam [6:0] DIVF = MULTIPLY - 1;
  localparam [2:0] DIVQ = HALVINGS, FILTER = FILTER_RANGE;

  SB_PLL40_PAD #(
      .FEEDBACK_PATH("SIMPLE"),
      .DIVR(DIVR),
      .DIVF(DIVF),
      .DIVQ(DIVQ),
      .FILTER_RANGE(FILTER)
  ) pll (
      .PACKAGEPIN(oscillator),
      .PLLOUTGLOBAL(fast),
      .LOCK(locked),
      .RESETB(1'b1),
      .BYPASS(1'b0)
  );
endmodule
