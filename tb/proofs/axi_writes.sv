// The write data channel of the dense core's AXI4 master. A burst is *unfinished* from the cycle after its address
// is first offered until its last beat of data.

module write_rules #(parameter BITS = 32) (
    input clk, reset, m_axi_wvalid, m_axi_wready, m_axi_wlast, m_axi_bvalid,
    input [7:0] m_axi_awlen,
    input [BITS-1:0] m_axi_wdata,
    input [BITS/8-1:0] m_axi_wstrb
);
    wire applies = proof.was_reset;
    offer_rules #(BITS + BITS / 8 + 1) channel (
        .*, .valid(m_axi_wvalid), .ready(m_axi_wready), .payload({m_axi_wdata, m_axi_wstrb, m_axi_wlast})
    );
    wire writes_beat = m_axi_wvalid && m_axi_wready;
    wire finishes = writes_beat && m_axi_wlast;

    reg [4:0] unfinished;
    // The number of the next beat within its burst.
    reg [7:0] beat;
    // No signal drives `picks`, so the solver may pick any burst to be watched. What holds for it holds for all.
    wire picks;
    reg is_watching;
    // The watched burst's `len`, and the unfinished bursts that are ahead of it.
    reg [7:0] len;
    reg [4:0] ahead;
    always @(posedge clk) begin
        unfinished <= unfinished + axi.writes.is_new - finishes;
        if (writes_beat) beat <= m_axi_wlast ? 0 : beat + 1;
        if (is_watching) begin
            if (finishes) {is_watching, ahead} <= {ahead != 0, ahead - 1'b1};
        end else begin
            {is_watching, len, ahead} <= {axi.writes.is_new && picks, m_axi_awlen, unfinished - finishes};
        end
        if (reset) {unfinished, beat, is_watching} <= 0;
    end
    // The open bursts that have had all their data.
    wire [5:0] filled = axi.writes.open - axi.writes.is_new - unfinished;

    `ASSUME(responds_only_after_data, !m_axi_bvalid || filled > 0)
    `RULE(writes_only_open_bursts, !m_axi_wvalid || unfinished > 0)
    `RULE(marks_last_beat, !(m_axi_wvalid && is_watching && ahead == 0) || m_axi_wlast == (beat == len))
    `LEMMA(starts_at_first_beat, proof.units_were_reset || beat == 0)
    `LEMMA(fills_only_open_bursts, 6'(unfinished) + axi.writes.is_new <= axi.writes.open)
    `LEMMA(watches_unfinished_burst, !is_watching || ahead < unfinished)
    // AXI lets a slave wait for the data before it takes the address.
    `COVER(sends_data_before_address_is_taken, filled > axi.writes.taken)
    `COVER(finishes_watched_burst, finishes && is_watching && ahead == 0 && beat > 0)
    `COVER(gets_response, m_axi_bvalid)
endmodule

// Each beat on its way out has its place in its burst, and the last one is marked.
module writer_lemmas (input clk, reset, takes_beat, input [4:0] number);
    localparam BEATS = write_beat_fifo.rules.DEPTH + 1;
    wire applies = proof.units_were_reset;
    // The bursts whose last beat is among the outgoing ones, and those that still lack some beats.
    wire [4:0] whole = write_beat_fifo.ends.words.sum;
    wire [4:0] unfilled = last_beat_fifo.rules.total;
    wire [4:0] outgoing = write_beat_fifo.rules.total;
    ledger #(BEATS, 5) numbers (.*, .push(takes_beat), .pop(write_beat_fifo.pop), .value(number));
    // The place of each outgoing beat in its burst, followed by that of the next beat to come.
    wire [BEATS:0][4:0] places;
    for (genvar i = 0; i <= BEATS; i++) assign places[i] = i < outgoing ? numbers.values[i%BEATS] : number;

    `LEMMA(counts_bursts, 6'(data.unfinished) + axi.writes.is_new == 6'(whole) + unfilled && numbers.count == outgoing)
    `LEMMA(counts_beats, last_beat_fifo.has_head ? number <= last_beat_fifo.lens.values[0] : number == 0)
    `LEMMA(knows_new_len, !axi.writes.is_new || last_beat_fifo.lens.values[5'(unfilled-1)] == data.m_axi_awlen)
    `LEMMA(has_not_begun_new_burst, !axi.writes.is_new || unfilled > 1 || (unfilled == 1 && !last_beat_fifo.has_head))
    `LEMMA(sends_oldest_beat, data.beat == places[0])
    `LEMMA(knows_len,
        !data.is_watching || data.ahead < whole || last_beat_fifo.lens.values[5'(data.ahead-whole)] == data.len)
    for (genvar i = 0; i < BEATS; i++) begin : beat
        wire is_last = write_beat_fifo.ends.values[i];
        wire [4:0] ends_from_here = write_beat_fifo.ends.words.list.sums[i];
        wire is_watched = data.is_watching && 6'(ends_from_here) + data.ahead == whole;
        `LEMMA(is_in_open_burst, i >= outgoing || (ends_from_here <= whole && (ends_from_here > 0 || number > 0)))
        `LEMMA(is_in_order, i >= outgoing || places[i+1] == (is_last ? 6'd0 : places[i] + 6'd1))
        `LEMMA(is_marked, i >= outgoing || !is_watched || is_last == (places[i] == data.len))
    end
endmodule

bind tapegrad_core write_rules #($bits(m_axi_wdata)) data (.*);
bind tapegrad_last_beat_fifo queued_field #(0, $bits(head)) lens (.*);
bind tapegrad_write_beat_fifo queued_field #($bits(head) - 1, 1, 1) ends (.*);
bind tapegrad_writer writer_lemmas lemmas (.*);
