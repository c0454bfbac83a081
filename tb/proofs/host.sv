// The host's ports: Wishbone B4 classic, with and without byte selects, and AXI4-Lite. The rules are from the two
// specifications. The master's are assumed at the module `TOP, and proved for each port inside it.

// A request is taken within CYCLES, unless something holds it up. The count then starts again.
module deadline #(parameter CYCLES = 1) (input clk, reset, waits, is_held_up);
    wire applies = proof.was_reset;
    reg [4:0] waited;
    always @(posedge clk) waited <= waits && !is_held_up && !reset ? waited + 1 : 0;
    `RULE(is_met, waited < CYCLES)
    `COVER(is_tight, waited == CYCLES - 1)
endmodule

// `access` is the direction and the address, and for a write its data and its selects.
// The slave answers by the cycle CYCLES of an access.
module wishbone_rules #(parameter BITS = 1, CYCLES = 1, IS_TOP = 0) (
    input clk, reset, wb_cyc_i, wb_stb_i, wb_ack_o, wb_err_o, is_held_up,
    input [BITS-1:0] access
);
    wire applies = proof.was_reset;
    wire requests = wb_cyc_i && wb_stb_i;
    wire answers = wb_ack_o || wb_err_o;
    reg waited, follows_reset;
    reg [BITS-1:0] old_access;
    always @(posedge clk) begin
        waited <= requests && !answers && !reset;
        follows_reset <= reset;
        old_access <= access;
    end

    // The master may give an access up, but may not change it.
    wire keeps_access = !(waited && requests) || access == old_access;
    if (IS_TOP) begin : given
        `ASSUME(keeps_its_access, keeps_access)
    end else begin : master
        `RULE(keeps_its_access, keeps_access)
    end
    `RULE(answers_only_requests, !answers || requests)
    `RULE(gives_one_answer, !(wb_ack_o && wb_err_o))
    `RULE(is_silent_after_reset, !follows_reset || !answers)
    deadline #(CYCLES) answer (.*, .waits(requests && !answers));
    `COVER(acknowledges, wb_ack_o)
endmodule

// The slave keeps a copy of the access, and answers after it has carried that out.
module slave_rules (input clk, reset, ends);
    wire applies = proof.was_reset;
    wire [2:0] stage = {host.accessing, host.acknowledge, host.error};
    wire is_copy = {host.writes, host.address, host.writes ? host.data : 32'd0} == bare.old_access;
    reg has_ended;
    always @(posedge clk) has_ended <= ends;
    `RULE(answers_what_it_has_done, !bare.answers || (has_ended && is_copy))
    `LEMMA(serves_the_waiting_access, $countones(stage) == bare.waited && (!bare.waited || is_copy))
endmodule

module selects_lemmas (input has_read, is_part, is_control);
    wire applies = proof.was_reset;
    `LEMMA(passes_access_on, selects.waited == (has_read || chip.bare.waited))
    `LEMMA(passes_the_same_access_on, !selects.waited || !selects.requests || chip.bare.keeps_access)
    `LEMMA(reads_only_for_a_part, !has_read || !selects.requests || (is_part && !is_control))
endmodule

module axi_lite_rules #(parameter ADDRESS_BITS = 1) (
    input clk, reset, is_held_up,
    input s_axi_awvalid, s_axi_awready, s_axi_wvalid, s_axi_wready, s_axi_bvalid, s_axi_bready,
    input s_axi_arvalid, s_axi_arready, s_axi_rvalid, s_axi_rready,
    input [ADDRESS_BITS-1:0] s_axi_awaddr, s_axi_araddr,
    input [31:0] s_axi_wdata, s_axi_rdata,
    input [3:0] s_axi_wstrb,
    input [1:0] s_axi_bresp, s_axi_rresp
);
    // The longest wait is for an answer, then for a read and for a write of part of a word, in either order.
    localparam EXOKAY = 1, CYCLES = 15;
    wire applies = proof.was_reset;
    offer_rules #(ADDRESS_BITS, 1) aw (.*, .valid(s_axi_awvalid), .ready(s_axi_awready), .payload(s_axi_awaddr));
    offer_rules #(36, 1) w (.*, .valid(s_axi_wvalid), .ready(s_axi_wready), .payload({s_axi_wstrb, s_axi_wdata}));
    offer_rules #(ADDRESS_BITS, 1) ar (.*, .valid(s_axi_arvalid), .ready(s_axi_arready), .payload(s_axi_araddr));
    offer_rules #(2) b (.*, .valid(s_axi_bvalid), .ready(s_axi_bready), .payload(s_axi_bresp));
    offer_rules #(34) r (.*, .valid(s_axi_rvalid), .ready(s_axi_rready), .payload({s_axi_rresp, s_axi_rdata}));

    // What the slave has taken on each channel, and not yet answered.
    reg [1:0] addresses, words, reads;
    always @(posedge clk) begin
        addresses <= addresses + (s_axi_awvalid && s_axi_awready) - (s_axi_bvalid && s_axi_bready);
        words <= words + (s_axi_wvalid && s_axi_wready) - (s_axi_bvalid && s_axi_bready);
        reads <= reads + (s_axi_arvalid && s_axi_arready) - (s_axi_rvalid && s_axi_rready);
        if (reset) {addresses, words, reads} <= 0;
    end
    `RULE(answers_each_write_once, addresses == s_axi_bvalid && words == s_axi_bvalid)
    `RULE(answers_each_read_once, reads == s_axi_rvalid)
    `RULE(grants_no_exclusive_access,
        !(s_axi_bvalid && s_axi_bresp == EXOKAY) && !(s_axi_rvalid && s_axi_rresp == EXOKAY))
    wire is_blocked = is_held_up || (s_axi_bvalid && !s_axi_bready) || (s_axi_rvalid && !s_axi_rready);
    deadline #(CYCLES) write (.*, .waits(s_axi_awvalid && s_axi_wvalid && !s_axi_awready), .is_held_up(is_blocked));
    deadline #(CYCLES) read (.*, .waits(s_axi_arvalid && !s_axi_arready), .is_held_up(is_blocked));
    `COVER(answers_write, s_axi_bvalid)
    `COVER(answers_read, s_axi_rvalid)
endmodule

module axi_lite_lemmas (input accessing, accepting, answering, writes);
    wire applies = proof.was_reset;
    `LEMMA(is_in_one_phase, $countones({accessing, accepting, answering}) <= 1)
    `LEMMA(serves_a_request, !(accessing || accepting) || (writes ? lite.aw.waits && lite.w.waits : lite.ar.waits))
    `LEMMA(gives_no_access_up, !chip.selects.waited || accessing)
endmodule

// The core of a chip with on-chip RAM holds up a write to that RAM, while it writes there itself.
`ifdef IS_DENSE
`define IS_HELD_UP(top) 1'b0
`else
`define IS_HELD_UP(top) top.host.is_occupied
`endif

bind tapegrad_wishbone slave_rules slave (.*);
bind tapegrad_top wishbone_rules #($bits(wb_adr_i) + 33, 3, `TOP == "top") bare (
    .*, .access({wb_we_i, wb_adr_i, wb_we_i ? wb_dat_i : 32'd0}), .is_held_up(`IS_HELD_UP(tapegrad_top))
);
bind tapegrad_wishbone_top wishbone_rules #($bits(wb_adr_i) + 37, 6, `TOP == "wishbone_top") selects (
    .*, .access({wb_we_i, wb_adr_i, wb_we_i ? {wb_dat_i, wb_sel_i} : 36'd0}), .is_held_up(`IS_HELD_UP(chip))
);
bind tapegrad_wishbone_top selects_lemmas lemmas (.*);
bind tapegrad_axi_lite_top axi_lite_rules #($bits(s_axi_awaddr)) lite (.*, .is_held_up(`IS_HELD_UP(chip.chip)));
bind tapegrad_axi_lite_top axi_lite_lemmas lemmas (.*);
