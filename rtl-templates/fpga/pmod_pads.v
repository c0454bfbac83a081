// __NAME__: the top of an FPGA with a QSPI Pmod. It adds the pads, which can let go of a pin.
// verilator lint_off TIMESCALEMOD
module __NAME__ (
    input wire oscillator,
    input wire rx,
    output wire tx,
    output wire busy,
    inout wire [7:0] pmod
);
  wire [7:0] uio_out, uio_oe;

  __INNER__ clocked (
      .oscillator(oscillator),
      .rx(rx),
      .tx(tx),
      .busy(busy),
      .uio_in(pmod),
      .uio_out(uio_out),
      .uio_oe(uio_oe)
  );

  genvar n;
  generate
    for (n = 0; n < 8; n = n + 1) begin : pads
      assign pmod[n] = uio_oe[n] ? uio_out[n] : 1'bz;
    end
  endgenerate
endmodule
