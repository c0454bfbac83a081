// __NAME__: an ECP5's PLL. Its VCO runs at oscillator * MULTIPLY / DIVIDE, and fast = VCO / VCO_RATIO.
// The feedback comes from a second output, CLKOS, so `fast` need not be a multiple of the phase detector's frequency.
// verilator lint_off TIMESCALEMOD
module __NAME__ #(
    parameter DIVIDE = 1,
    parameter MULTIPLY = 24,
    parameter VCO_RATIO = 12
) (
    input wire oscillator,
    output wire fast,
    output wire locked
);
  wire feedback;

  // The loop filter's settings are the ones that Project Trellis's `ecppll` gives for every frequency.
  (* ICP_CURRENT = "12", LPF_RESISTOR = "8", MFG_ENABLE_FILTEROPAMP = "1", MFG_GMCREF_SEL = "2" *)
  EHXPLLL #(
      .CLKI_DIV(DIVIDE),
      .CLKFB_DIV(1),
      .CLKOP_DIV(VCO_RATIO),
      .CLKOP_CPHASE(VCO_RATIO / 2 - 1),
      .CLKOP_ENABLE("ENABLED"),
      .CLKOS_DIV(MULTIPLY),
      .CLKOS_CPHASE(MULTIPLY - 1),
      .CLKOS_ENABLE("ENABLED"),
      .FEEDBK_PATH("CLKOS")
  ) pll (
      .CLKI(oscillator),
      .CLKFB(feedback),
      .CLKOS(feedback),
      .CLKOP(fast),
      .LOCK(locked),
      .RST(1'b0),
      .STDBY(1'b0),
      .PHASESEL0(1'b0),
      .PHASESEL1(1'b0),
      .PHASEDIR(1'b1),
      .PHASESTEP(1'b1),
      .PHASELOADREG(1'b1),
      .PLLWAKESYNC(1'b0),
      .ENCLKOP(1'b0),
      .ENCLKOS(1'b0)
  );
endmodule
