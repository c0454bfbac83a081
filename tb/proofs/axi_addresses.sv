// The two address channels of the dense core's AXI4 master: the specification's rules, and the core's promises about
// the memory that the host gave it. A burst is *open* from the first cycle of its offer until its last response.

// `responds` says that the slave offers a response, and `closes` that the master takes a burst's last one.
module address_rules #(parameter BEAT_BYTES = 4) (
    input clk, reset, valid, ready, responds, closes,
    input [31:0] addr, base, limit,
    input [7:0] len,
    input [3:0] cache,
    input [2:0] size, prot,
    input [1:0] burst,
    input id, lock
);
    localparam MOST_OPEN = 17, INCR = 1, PAGE_BYTES = 4096;
    wire applies = proof.was_reset;
    offer_rules #(54) channel (.*, .payload({addr, len, cache, size, prot, burst, id, lock}));
    wire is_new = valid && !channel.waits;

    // The open bursts whose addresses the slave has taken.
    reg [4:0] taken;
    always @(posedge clk) taken <= reset ? 0 : taken + (valid && ready) - closes;
    wire [5:0] open = taken + valid;
    `ASSUME(responds_only_to_bursts, !responds || taken > 0)

    wire [13:0] bytes = (len + 1) * BEAT_BYTES;
    wire [32:0] offset = addr - base;
    // The allocate bits of a transaction that is not modifiable are reserved.
    wire is_cache_legal = cache[1] || cache[3:2] == 0;
    wire is_whole_beats = 1 << size == BEAT_BYTES && addr % BEAT_BYTES == 0;
    `RULE(is_plain_burst, !valid || (burst == INCR && is_whole_beats && id == 0 && !lock && is_cache_legal))
    `RULE(stays_in_page, !valid || addr[11:0] + bytes <= PAGE_BYTES)
    `RULE(starts_at_or_above_base, !valid || addr >= base)
    `RULE(ends_within_limit, !valid || offset + bytes <= limit)
    `PROMISE(has_few_open, open <= MOST_OPEN && (valid || !channel.waits))
    `COVER(has_several_open, open == 3)
    `COVER(ends_at_limit, valid && len > 0 && base != 0 && offset + bytes == limit)
    `COVER(closes_burst, closes)
endmodule

module master_rules #(parameter BEAT_BYTES = 4) (
    input clk, reset, busy,
    input [31:0] base, limit, m_axi_araddr, m_axi_awaddr,
    input [7:0] m_axi_arlen, m_axi_awlen,
    input [3:0] m_axi_arcache, m_axi_awcache,
    input [2:0] m_axi_arsize, m_axi_awsize, m_axi_arprot, m_axi_awprot,
    input [1:0] m_axi_arburst, m_axi_awburst,
    input m_axi_arid, m_axi_awid, m_axi_arlock, m_axi_awlock,
    input m_axi_arvalid, m_axi_arready, m_axi_awvalid, m_axi_awready,
    input m_axi_rvalid, m_axi_rready, m_axi_rlast, m_axi_bvalid, m_axi_bready
);
    wire applies = proof.was_reset;
    address_rules #(BEAT_BYTES) reads (
        .*, .valid(m_axi_arvalid), .ready(m_axi_arready), .addr(m_axi_araddr), .len(m_axi_arlen), .cache(m_axi_arcache),
        .size(m_axi_arsize), .prot(m_axi_arprot), .burst(m_axi_arburst), .id(m_axi_arid), .lock(m_axi_arlock),
        .responds(m_axi_rvalid), .closes(m_axi_rvalid && m_axi_rready && m_axi_rlast)
    );
    address_rules #(BEAT_BYTES) writes (
        .*, .valid(m_axi_awvalid), .ready(m_axi_awready), .addr(m_axi_awaddr), .len(m_axi_awlen), .cache(m_axi_awcache),
        .size(m_axi_awsize), .prot(m_axi_awprot), .burst(m_axi_awburst), .id(m_axi_awid), .lock(m_axi_awlock),
        .responds(m_axi_bvalid), .closes(m_axi_bvalid && m_axi_bready)
    );

    reg was_busy;
    reg [63:0] old_span;
    always @(posedge clk) begin
        was_busy <= busy && !reset;
        old_span <= {base, limit};
    end
    `RULE(is_busy_while_open, busy || (reads.open == 0 && writes.open == 0))
    `RULE(keeps_base_and_limit, !was_busy || {base, limit} == old_span)
    `COVER(stops, was_busy && !busy)
endmodule

// An address channel lists each open burst, and the one that it `closes` a cycle after its last response.
module address_lemmas #(parameter BITS = 1) (
    input reset, is_held, closes, axi_valid, has_head,
    input [BITS-1:0] held_address, held_last,
    input [5:0] listed, open
);
    wire applies = proof.was_reset;
    `LEMMA(holds_burst_within_boundary, !is_held || held_address + held_last < 2 ** BITS)
    `PROMISE(lists_open_bursts, listed == open + closes)
    `PROMISE(shows_oldest_burst, has_head || (listed == axi_valid && !closes))
    `PROMISE(rests_only_if_quiet, !reset || proof.reset || open == 0)
endmodule

// The sequencer resets the bus only when no burst is open, and knows the limit before a run's first burst.
module sequencer_lemmas (
    input in_idle, is_idle, span_is_closed, memory_wraps,
    input [26:0] span_limit,
    input [31:0] base, limit
);
    wire applies = proof.was_reset;
    wire [27:0] memory_end = base[31:5] + limit[31:5];
    wire [26:0] reachable = memory_end[27] ? -base[31:5] : limit[31:5];
    `LEMMA(closes_before_idle, !in_idle || is_idle || span_is_closed)
    `LEMMA(is_quiet_when_idle, !in_idle || (axi.reads.open == 0 && axi.writes.open == 0))
    `LEMMA(knows_if_memory_wraps, in_idle || memory_wraps == memory_end[27])
    `LEMMA(knows_limit, is_idle || span_limit == reachable)
endmodule

bind tapegrad_core master_rules #($bits(m_axi_wstrb)) axi (.*, .busy(status[0]));
bind tapegrad_sequencer sequencer_lemmas lemmas (.*);
bind tapegrad_read_addresses address_lemmas #($bits(held_last)) lemmas (
    .*, .held_address(held_address[$bits(held_last)-1:0]), .has_head(open_read_fifo.has_head),
    .listed(6'(open_read_fifo.rules.total)), .open(axi.reads.open)
);
bind tapegrad_write_addresses address_lemmas #($bits(held_last)) lemmas (
    .*, .held_address(held_address[$bits(held_last)-1:0]), .has_head(open_write_fifo.has_head),
    .listed(6'(open_write_fifo.rules.total)), .open(axi.writes.open)
);
