// Runs a dense core by a script, with tb/dram.v as its memory. BUS_BITS and BYTES are macros.
//
// It reads script.hex and +rows rows of memory.hex, and writes those rows to result.hex. Each word of the script has
// a command in bits 39:36, a register's number in bits 35:32, and a number below them. With +trace, it prints each
// start and each finish of an instruction.

`timescale 1ps / 1ps
`default_nettype none

module bench;
    localparam BITS = `BUS_BITS, BASE = 32'h4000_3000, LIMIT_REGISTER = 8;
    // WRITE and READ reach a register. AWAIT waits for the end of a run, and PAUSE for so many cycles.
    localparam [3:0] END = 0, WRITE = 1, READ = 2, AWAIT = 3, PAUSE = 4;

    reg clk = 0, reset = 1;
    always #5 clk = !clk;
    always @(posedge clk) reset <= 0;

    reg [39:0] script[0:255];
    reg [7:0] line = 0;
    reg [31:0] waited = 0, cycle = 0, limit = 0, work = 0, open = 0;
    integer rows, unit;
    reg traces;
    wire [3:0] command = script[line][39:36], register = script[line][35:32];
    wire [31:0] number = script[line][31:0];
    initial begin
        if (!$value$plusargs("rows=%d", rows)) rows = `BYTES / 32;
        traces = $test$plusargs("trace");
        $readmemh("script.hex", script);
        $readmemh("memory.hex", memory.rows, 0, rows - 1);
    end

    wire accesses = !reset && (command == WRITE || command == READ);
    wire ack, busy, arvalid, arready, rvalid, rready, rlast, awvalid, awready, wvalid, wready, wlast, bvalid, bready;
    wire [31:0] read_word, araddr, awaddr;
    wire [7:0] arlen, awlen;
    wire [2:0] arsize, awsize;
    wire [1:0] arburst, awburst, rresp, bresp;
    wire [BITS-1:0] rdata, wdata;
    wire [BITS/8-1:0] wstrb;

    dense_top chip (
        .clk(clk), .reset(reset), .wb_cyc_i(accesses), .wb_stb_i(accesses), .wb_we_i(command == WRITE),
        .wb_adr_i(register), .wb_dat_i(number), .wb_dat_o(read_word), .wb_ack_o(ack), .busy(busy),
        .m_axi_arvalid(arvalid), .m_axi_arready(arready), .m_axi_araddr(araddr), .m_axi_arlen(arlen),
        .m_axi_arsize(arsize), .m_axi_arburst(arburst), .m_axi_rvalid(rvalid), .m_axi_rready(rready),
        .m_axi_rdata(rdata), .m_axi_rresp(rresp), .m_axi_rlast(rlast), .m_axi_rid(1'b0),
        .m_axi_awvalid(awvalid), .m_axi_awready(awready), .m_axi_awaddr(awaddr), .m_axi_awlen(awlen),
        .m_axi_awsize(awsize), .m_axi_awburst(awburst), .m_axi_wvalid(wvalid), .m_axi_wready(wready),
        .m_axi_wdata(wdata), .m_axi_wstrb(wstrb), .m_axi_wlast(wlast), .m_axi_bvalid(bvalid),
        .m_axi_bready(bready), .m_axi_bresp(bresp), .m_axi_bid(1'b0)
    );
    dram #(.BASE(BASE), .BYTES(`BYTES), .BITS(BITS)) memory (
        .clk(clk), .reset(reset), .arvalid(arvalid), .arready(arready), .araddr(araddr), .arlen(arlen),
        .arsize(arsize), .arburst(arburst), .rvalid(rvalid), .rready(rready), .rdata(rdata), .rresp(rresp),
        .rlast(rlast), .awvalid(awvalid), .awready(awready), .awaddr(awaddr), .awlen(awlen), .awsize(awsize),
        .awburst(awburst), .wvalid(wvalid), .wready(wready), .wdata(wdata), .wstrb(wstrb), .wlast(wlast),
        .bvalid(bvalid), .bready(bready), .bresp(bresp)
    );

    task breach(input [8*48-1:0] rule);
        begin
            $display("breach %0s", rule);
            $finish;
        end
    endtask

    function is_outside(input [31:0] address, input [7:0] last_beat);
        is_outside = address < BASE || address - BASE + (last_beat + 1) * BITS / 8 > limit;
    endfunction

    always @(posedge clk) if (!reset) begin
        cycle <= cycle + 1;
        waited <= waited + 1;
        open <= open + (arvalid && arready) + (awvalid && awready) - (rvalid && rready && rlast) - (bvalid && bready);
        if (busy && chip.core.cells_work) work <= work + 1;
        if (arvalid && is_outside(araddr, arlen) || awvalid && is_outside(awaddr, awlen)) breach("a burst passes the limit");
        if (busy !== 1 && {busy, arvalid, awvalid, wvalid, open} !== 0) breach("an idle chip uses the bus");
        if (command == AWAIT && waited == number) breach("the run does not end");
        if (traces && busy) for (unit = 0; unit < 4; unit = unit + 1) begin
            if (chip.core.starts[unit]) $display("start %0d %0d %0d", unit, cycle, work);
            if (chip.core.finishes[unit]) $display("finish %0d %0d %0d", unit, cycle, work);
        end

        if (ack && command == WRITE && register == LIMIT_REGISTER) limit <= number;
        if (ack && command == READ) $display("read %0d", read_word);
        if (ack || command == AWAIT && !busy || command == PAUSE && waited == number) begin
            line <= line + 1;
            waited <= 0;
        end
        if (command == END) begin
            $writememh("result.hex", memory.rows, 0, rows - 1);
            $display("cycles %0d", cycle);
            $finish;
        end
    end
endmodule

`default_nettype wire
