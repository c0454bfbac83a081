// The bench of a chip with a Wishbone port: a Wishbone B4 master, and for a chip on AXI the model of its memory.
// All of the chip's inputs come from registers, so that Verilator evaluates the chip's logic only once a cycle.

`timescale 1ps / 1ps
`default_nettype none

module bench (
    input  wire clk,
    input  wire reset,
    // A cycle of `request` starts an access, which is over when `pending` falls.
    input  wire request,
    input  wire write,
    input  wire [31:0] address,
    input  wire [31:0] write_data,
    output reg pending,
    output reg [31:0] read_data,
    output wire busy,
    // The cycles in which the chip was busy.
    output reg [63:0] cycles = 0,
    // The probes print each store while `watching`, and the profile in a cycle of `report`.
    input  wire watching,
    input  wire report
);
    reg chip_reset = 1, wb_we;
    reg [__ADDRESS_BITS__-1:0] wb_address;
    reg [31:0] wb_write_data;
    wire [31:0] wb_read_data;
    wire wb_ack, wb_err;
    // The host makes no access that may fail. So after an error, or an acknowledge with no request, this bit keeps
    // every access pending, and the harness reports the port as broken.
    reg port_failed = 0;

__MEMORY__
    __TOP__ chip (__MEMORY_PORTS__
        .clk(clk), .reset(chip_reset), .wb_cyc_i(pending), .wb_stb_i(pending), .wb_we_i(wb_we),
        .wb_adr_i(wb_address), .wb_dat_i(wb_write_data), .wb_dat_o(wb_read_data), .wb_ack_o(wb_ack),
        .wb_err_o(wb_err), .irq(), .busy(busy)
    );

    wire counting = busy && !chip_reset;
    always @(posedge clk) begin
        chip_reset <= reset;
        if (counting) cycles <= cycles + 1;
        if (!chip_reset && (wb_err || wb_ack && !pending)) port_failed <= 1;
        if (reset) begin
            pending <= 0;
        end else if (request) begin
            {pending, wb_we, wb_address} <= {1'b1, write, address[__ADDRESS_BITS__-1:0]};
            wb_write_data <= write ? write_data : 32'bx;
        end else if (pending && wb_ack && !port_failed) begin
            {pending, read_data} <= {1'b0, wb_read_data};
            {wb_we, wb_address, wb_write_data} <= 'bx;
        end
    end

__PROBES__
endmodule

`default_nettype wire
