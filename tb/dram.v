// The system's memory, as AXI4 slaves, for simulation only. Each port answers in order, +dram_latency cycles after a
// read's address or a write's last beat. It holds each channel up in +dram_stalls percent of the cycles. An address
// outside the memory, or in the beat at +dram_error, gets an error response. The first breach of the protocol
// prints a line that starts with "breach", and ends the simulation. With +dram_shared, the ports take turns to move
// one beat a cycle in each direction, as if they shared a bus.

`timescale 1ps / 1ps
`default_nettype none

// Each signal has a part for each port, with the first port's in the lowest bits.
module dram #(
    parameter [31:0] BASE = 0,
    parameter [31:0] BYTES = 4096,
    parameter BITS = 32,
    parameter PORTS = 1
) (
    input wire clk, reset,
    input wire [PORTS-1:0] arvalid, rready, awvalid, wvalid, wlast, bready,
    output wire [PORTS-1:0] arready, rvalid, rlast, awready, wready, bvalid,
    input wire [32*PORTS-1:0] araddr, awaddr,
    input wire [8*PORTS-1:0] arlen, awlen,
    input wire [3*PORTS-1:0] arsize, awsize,
    input wire [2*PORTS-1:0] arburst, awburst,
    output wire [2*PORTS-1:0] rresp, bresp,
    output wire [BITS*PORTS-1:0] rdata,
    input wire [BITS*PORTS-1:0] wdata,
    input wire [BITS/8*PORTS-1:0] wstrb
);
    // Each row holds 32 bytes, the first in its lowest bits. An array of single bytes would be slower, and would
    // pass Verilator's limit on an array's length.
    reg [255:0] rows[0:BYTES/32-1] /* verilator public_flat_rw */;

    reg is_shared;
    initial is_shared = $test$plusargs("dram_shared");

    // The first port after `last` that wants a turn.
    function [4:0] next_port(input [PORTS-1:0] wants, input [4:0] last);
        integer distance;
        begin
            next_port = last;
            for (distance = PORTS - 1; distance > 0; distance = distance - 1)
                if (wants[(last+distance)%PORTS]) next_port = (last + distance) % PORTS;
        end
    endfunction

    wire [PORTS-1:0] wants_read, wants_write;
    reg [4:0] last_reader, last_writer;
    wire [4:0] reader = next_port(wants_read, last_reader), writer = next_port(wants_write, last_writer);
    always @(posedge clk) {last_reader, last_writer} <= reset ? 10'd0 : {reader, writer};

    genvar port;
    generate for (port = 0; port < PORTS; port = port + 1) begin : ports
        dram_port #(.BASE(BASE), .BYTES(BYTES), .BITS(BITS), .PORT(port)) slave (
            .clk(clk), .reset(reset), .wants_read(wants_read[port]), .wants_write(wants_write[port]),
            .may_read(PORTS == 1 || !is_shared || reader == port), .may_write(PORTS == 1 || !is_shared || writer == port),
            .arvalid(arvalid[port]), .arready(arready[port]), .araddr(araddr[32*port+:32]),
            .arlen(arlen[8*port+:8]), .arsize(arsize[3*port+:3]), .arburst(arburst[2*port+:2]),
            .rvalid(rvalid[port]), .rready(rready[port]), .rdata(rdata[BITS*port+:BITS]),
            .rresp(rresp[2*port+:2]), .rlast(rlast[port]),
            .awvalid(awvalid[port]), .awready(awready[port]), .awaddr(awaddr[32*port+:32]),
            .awlen(awlen[8*port+:8]), .awsize(awsize[3*port+:3]), .awburst(awburst[2*port+:2]),
            .wvalid(wvalid[port]), .wready(wready[port]), .wdata(wdata[BITS*port+:BITS]),
            .wstrb(wstrb[BITS/8*port+:BITS/8]), .wlast(wlast[port]),
            .bvalid(bvalid[port]), .bready(bready[port]), .bresp(bresp[2*port+:2])
        );
    end endgenerate
endmodule

// One port. It reaches up to the rows of the module above.
module dram_port #(
    parameter [31:0] BASE = 0,
    parameter [31:0] BYTES = 4096,
    parameter BITS = 32,
    parameter PORT = 0
) (
    input wire clk, reset,
    output reg wants_read, wants_write, input wire may_read, may_write,
    input wire arvalid, output reg arready, input wire [31:0] araddr, input wire [7:0] arlen,
    input wire [2:0] arsize, input wire [1:0] arburst,
    output reg rvalid, input wire rready, output reg [BITS-1:0] rdata, output reg [1:0] rresp, output reg rlast,
    input wire awvalid, output reg awready, input wire [31:0] awaddr, input wire [7:0] awlen,
    input wire [2:0] awsize, input wire [1:0] awburst,
    input wire wvalid, output reg wready, input wire [BITS-1:0] wdata, input wire [BITS/8-1:0] wstrb, input wire wlast,
    output reg bvalid, input wire bready, output reg [1:0] bresp
);
    // BEAT is the bytes in a beat. OPEN is the most unfinished bursts in each direction.
    localparam BEAT = BITS / 8, OPEN = 16;
    localparam [1:0] OKAY = 0, SLVERR = 2, DECERR = 3, INCR = 1;

    integer latency, stalls, index;
    reg [31:0] error_offset, random;
    initial begin
        if (!$value$plusargs("dram_latency=%d", latency)) latency = 1;
        if (!$value$plusargs("dram_stalls=%d", stalls)) stalls = 0;
        if (!$value$plusargs("dram_error=%d", error_offset)) error_offset = ~32'd0;
        if (!$value$plusargs("seed=%d", random)) random = 0;
        random = (random + PORT) * 2 + 1;
    end

    // Whether a channel may move in this cycle, drawn from a linear congruential generator. A function must have an
    // input.
    function goes(input unused);
        begin
            if (stalls != 0) random = random * 1664525 + 1013904223;
            goes = stalls == 0 || random[31:16] % 100 >= stalls;
        end
    endfunction

    function [1:0] response(input [31:0] address);
        response = address - BASE >= BYTES ? DECERR : (address - BASE) / BEAT == error_offset / BEAT ? SLVERR : OKAY;
    endfunction

    task breach(input [8*56-1:0] rule);
        begin
            $display("breach %0s", rule);
            $fflush;
            $finish;
        end
    endtask

    task check_burst(input [31:0] address, input [7:0] length, input [2:0] size, input [1:0] kind);
        if (^{address, length, size, kind} === 1'bx) breach("a burst has an unknown address or length");
        else if (kind != INCR || 1 << size != BEAT || address % BEAT != 0) breach("a burst is not of whole beats in order");
        else if (address[11:0] + (length + 1) * BEAT > 4096) breach("a burst crosses 4 KB");
    endtask

    // The unfinished bursts, in the order in which they arrived. The counters below say how many bursts have
    // reached each stage, and so index these arrays.
    reg [31:0] read_address[0:OPEN-1], write_address[0:OPEN-1];
    reg [7:0] read_length[0:OPEN-1], write_length[0:OPEN-1];
    reg [63:0] read_due[0:OPEN-1], write_due[0:OPEN-1], now;
    reg [1:0] write_response[0:OPEN-1];
    reg [31:0] reads_asked, reads_done, writes_asked, writes_filled, writes_done, read_beat, write_beat, address;
    // Whether each channel offered something in the last cycle that was not taken, and what. AXI requires it to
    // offer the same again.
    reg ar_waits, aw_waits, w_waits;
    reg [39:0] ar_offer, aw_offer;
    reg [BITS:0] w_offer;

    always @(posedge clk) if (reset) begin
        {arready, rvalid, awready, wready, bvalid, wants_read, wants_write} <= 0;
        {ar_waits, aw_waits, w_waits, now, read_beat, write_beat} = 0;
        {reads_asked, reads_done, writes_asked, writes_filled, writes_done} = 0;
    end else begin
        now = now + 1;
        if (^{arvalid, rready, awvalid, wvalid, bready} === 1'bx) breach("a valid or a ready is unknown");
        if (ar_waits && {arvalid, araddr, arlen} !== {1'b1, ar_offer}) breach("a read's address changed before it was taken");
        if (aw_waits && {awvalid, awaddr, awlen} !== {1'b1, aw_offer}) breach("a write's address changed before it was taken");
        if (w_waits && {wvalid, wdata, wlast} !== {1'b1, w_offer}) breach("a write's data changed before it was taken");
        {ar_waits, aw_waits, w_waits} = {arvalid && !arready, awvalid && !awready, wvalid && !wready};
        {ar_offer, aw_offer} = {araddr, arlen, awaddr, awlen};
        if (w_waits) w_offer = {wdata, wlast};

        if (arvalid && arready) begin
            check_burst(araddr, arlen, arsize, arburst);
            {read_address[reads_asked%OPEN], read_length[reads_asked%OPEN]} = {araddr, arlen};
            read_due[reads_asked%OPEN] = now + latency - 1;
            reads_asked = reads_asked + 1;
        end
        if (!rvalid || rready) begin
            rvalid <= 0;
            if (reads_done != reads_asked && read_due[reads_done%OPEN] <= now && may_read && goes(0)) begin
                address = read_address[reads_done%OPEN] + read_beat * BEAT;
                rdata <= dram.rows[(address - BASE) % BYTES / 32][8*address[4:0]+:BITS];
                {rvalid, rresp, rlast} <= {1'b1, response(address), read_beat == read_length[reads_done%OPEN]};
                read_beat = read_beat == read_length[reads_done%OPEN] ? 0 : read_beat + 1;
                if (read_beat == 0) reads_done = reads_done + 1;
            end
        end

        if (awvalid && awready) begin
            check_burst(awaddr, awlen, awsize, awburst);
            {write_address[writes_asked%OPEN], write_length[writes_asked%OPEN]} = {awaddr, awlen};
            write_response[writes_asked%OPEN] = OKAY;
            writes_asked = writes_asked + 1;
        end
        if (wvalid && wready) begin
            address = write_address[writes_filled%OPEN] + write_beat * BEAT;
            if (wlast !== (write_beat == write_length[writes_filled%OPEN])) breach("wlast is not with a burst's last beat");
            if (response(address) != OKAY) write_response[writes_filled%OPEN] = response(address);
            else for (index = 0; index < BEAT; index = index + 1)
                if (wstrb[index]) dram.rows[(address - BASE) / 32][8*(address[4:0]+index)+:8] = wdata[8*index+:8];
            write_due[writes_filled%OPEN] = now + latency - 1;
            write_beat = wlast ? 0 : write_beat + 1;
            if (wlast) writes_filled = writes_filled + 1;
        end
        if (!bvalid || bready) begin
            bvalid <= 0;
            if (writes_done != writes_filled && write_due[writes_done%OPEN] <= now && goes(0)) begin
                {bvalid, bresp} <= {1'b1, write_response[writes_done%OPEN]};
                writes_done = writes_done + 1;
            end
        end

        arready <= reads_asked - reads_done < OPEN && goes(0);
        awready <= writes_asked - writes_done < OPEN && goes(0);
        wready <= writes_filled != writes_asked && may_write && goes(0);
        wants_read <= reads_done != reads_asked && read_due[reads_done%OPEN] <= now + 1 && rready;
        wants_write <= writes_filled != writes_asked && wvalid;
    end
endmodule

`default_nettype wire
