// The bench of a Tiny Tapeout chip, which is reached through its pins alone. An SPI master drives the host link at
// its fastest rate, and the Pmod's pins go out to the harness's PSRAM. The other ports are those of
// wishbone_bench.v.

`timescale 1ps / 1ps
`default_nettype none

module bench (
    input  wire [7:0] uio_in,
    output wire [7:0] uio_out,
    output wire [7:0] uio_oe,
    input  wire clk,
    input  wire reset,
    input  wire request,
    input  wire write,
    input  wire [31:0] address,
    input  wire [31:0] write_data,
    output reg pending,
    output reg [31:0] read_data,
    output wire busy,
    output reg [63:0] cycles = 0,
    input  wire watching,
    input  wire report
);
    // A frame is sixteen bits of eight cycles each. CS rises four cycles later, and stays high until the frame
    // ends.
    localparam LAST_BIT_ENDS = 128, CS_RISES = 132, FRAME_ENDS = 139;

    reg rst_n = 0, cs_n = 1, sck = 0;
    reg [15:0] frame = 0;
    reg [7:0] tick;
    wire [7:0] uo_out;

    __TOP__ chip (
        .clk(clk), .rst_n(rst_n), .ena(1'b1), .ui_in({5'bx, frame[15], sck, cs_n}), .uo_out(uo_out),
        .uio_in(uio_in), .uio_out(uio_out), .uio_oe(uio_oe)
    );
    assign busy = uo_out[0];

    // The host changes the pins on the falling edge, so that it never races a netlist's clock tree.
    always @(negedge clk) begin
        rst_n <= !reset;
        if (reset) begin
            pending <= 0;
        end else if (request && address[31]) begin
            // This is no frame. The rest of the address names a byte of a netlist's RAM macros, to reach directly.
__BACK_DOOR__
        end else if (request) begin
            {pending, cs_n, tick, read_data} <= {1'b1, 1'b0, 8'd0, 32'd0};
            frame <= {write, address[6:0], write_data[7:0]};
        end else if (pending) begin
            tick <= tick + 1;
            if (tick < LAST_BIT_ENDS && tick[2:0] == 3) {sck, read_data[7:0]} <= {1'b1, read_data[6:0], uo_out[3]};
            if (tick[2:0] == 7) {sck, frame} <= {1'b0, frame << 1};
            if (tick == CS_RISES) cs_n <= 1;
            if (tick == FRAME_ENDS) pending <= 0;
        end
    end

    wire counting = busy && !reset;
    always @(posedge clk) if (counting) cycles <= cycles + 1;

__PROBES__
endmodule

`default_nettype wire
