// The chip with its clock{{ " and the Pmod's PSRAM" if needs_pmod else "" }}. test.py plays the demo board.

`timescale 1ns / 1ps
`default_nettype none

module tb;
    reg clk = 0, rst_n = 0, powered = 0;
    reg host_cs_n = 1, host_sck = 0, host_mosi = 0;
    wire [7:0] uo_out, uio_in, uio_out, uio_oe;
    wire busy = uo_out[0], host_miso = uo_out[3];
    wire breached;

    always #({{ half_period_ns }}) clk = !clk;

`ifdef USE_POWER_PINS
    wire VPWR = 1'b1, VGND = 1'b0;
`endif

    {{ top }} user_project (
`ifdef USE_POWER_PINS
        .VPWR(VPWR), .VGND(VGND),
`endif
        .clk(clk), .rst_n(rst_n), .ena(1'b1), .ui_in({5'b0, host_mosi, host_sck, host_cs_n}), .uo_out(uo_out),
        .uio_in(uio_in), .uio_out(uio_out), .uio_oe(uio_oe)
    );

{% if needs_pmod %}
    // A signal takes 20 ns out through Tiny Tapeout's multiplexer and back in.
    psram psram (
        .powered(powered), .return_delay_ps(32'd20_000), .breached(breached),
        .uio_in(uio_in), .uio_out(uio_out), .uio_oe(uio_oe)
    );
{% else %}
    assign uio_in = 8'd0;
    assign breached = 1'b0;
{% endif %}
endmodule
