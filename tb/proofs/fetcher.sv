// Why the fetcher's queue does not overflow: it reserves a place for each beat that it asks for. Such a beat is in the
// burst that the address channel holds, in an open burst, or in the reader's registers. A *fetch* is a burst of one
// instruction, or of a pair.

`define FETCHER control_unit.fetcher
`define READER transfers.reader
`define SPLITTER transfers.load_unit.splitter
`define LIST `READER.addresses.open_read_fifo

// The slave gives each burst as many beats as it asks for.
module read_slave (input clk, reset, m_axi_rvalid, m_axi_rready, m_axi_rlast, input [7:0] m_axi_arlen);
    wire applies = proof.was_reset;
    // The `len` of each open burst, from the oldest on.
    ledger #(axi.reads.MOST_OPEN, 8) earlier (.*, .push(axi.reads.is_new), .pop(axi.reads.closes), .value(m_axi_arlen));
    wire [axi.reads.MOST_OPEN-1:0][7:0] lens;
    for (genvar i = 0; i < axi.reads.MOST_OPEN; i++)
        assign lens[i] = earlier.count == i ? m_axi_arlen : earlier.values[i];
    // The number of the next beat within its burst.
    reg [7:0] beat;
    always @(posedge clk) beat <= reset || axi.reads.closes ? 0 : beat + (m_axi_rvalid && m_axi_rready);

    `ASSUME(marks_last_beat, !m_axi_rvalid || m_axi_rlast == (beat == lens[0]))
    `LEMMA(counts_bursts, 6'(earlier.count) + axi.reads.is_new == axi.reads.open)
    `LEMMA(counts_beats, axi.reads.taken > 0 ? beat <= lens[0] : beat == 0)
endmodule

module fetch_lemmas (input clk);
    localparam BURSTS = `LIST.rules.DEPTH + 1, DEPTH = `FETCHER.program_beat_fifo.rules.DEPTH;
    localparam INSTRUCTION_BEATS = 512 / $bits(`READER.beat_data), INSTRUCTIONS = `FETCHER.PAYLOAD_INSTRUCTIONS;
    wire applies = proof.units_were_reset && !`FETCHER.reset;

    wire is_fetch = `READER.addresses.held_tag[2:0] == INSTRUCTIONS;
    wire is_pair = `READER.addresses.last_beat == 2 * INSTRUCTION_BEATS - 1;
    wire is_single = `READER.addresses.last_beat == INSTRUCTION_BEATS - 1;
    wire holds_fetch = `READER.addresses.is_held && is_fetch;
    wire reset = `LIST.reset;
    wire push = `LIST.push;
    wire pop = `LIST.pop;
    tally #(BURSTS) singles (.*, .value(is_fetch && is_single));
    tally #(BURSTS) pairs (.*, .value(is_fetch && is_pair));
    wire [4:0] listed = `LIST.rules.total;
    wire [5:0] open_singles = singles.sum + (holds_fetch && is_single);
    wire [5:0] open_pairs = pairs.sum + (holds_fetch && is_pair);
    `LEMMA(load_asks_for_no_instruction,
        `SPLITTER.is_busy ? `SPLITTER.tag[2:0] != INSTRUCTIONS : !`SPLITTER.is_measured)
    `LEMMA(holds_whole_instructions, !holds_fetch || is_single || is_pair)
    `LEMMA(checks_only_held_burst, `READER.addresses.is_held || !`READER.addresses.is_checked)
    `LEMMA(tallies_listed_bursts, singles.count == listed && pairs.count == listed)

    // The instructions in each listed burst.
    wire [BURSTS:0][1:0] instructions;
    assign instructions[BURSTS] = 0;
    for (genvar i = 0; i < BURSTS; i++) begin : burst
        assign instructions[i] = {pairs.values[i], singles.values[i]};
        wire is_listed_fetch = `LIST.payloads.values[i] == INSTRUCTIONS;
        wire [1:0] on_bus = pop ? instructions[i+1] : instructions[i];
        wire [7:0] len = on_bus[1] ? 2 * INSTRUCTION_BEATS - 1 : INSTRUCTION_BEATS - 1;
        `LEMMA(is_tallied, i >= listed || (instructions[i] < 3 && is_listed_fetch == (instructions[i] > 0)))
        `LEMMA(has_its_len, i >= axi.reads.open || on_bus == 0 || slave.lens[i] == len)
    end

    // The beats of the oldest listed burst that have passed the reader's first register, if that burst is a fetch.
    wire [1:0] oldest = listed == 0 ? 0 : instructions[0];
    wire [7:0] passed = oldest == 0 ? 0 : pop ? oldest * INSTRUCTION_BEATS - 1 : slave.beat - `READER.has_arrived;
    wire [11:0] coming = (open_singles + 2 * open_pairs) * INSTRUCTION_BEATS - passed + `FETCHER.arrives;
    wire [11:0] owed = coming + `FETCHER.program_beat_fifo.rules.total + `FETCHER.has_left;
    wire [6:0] fetches = open_singles + open_pairs + (`FETCHER.arrives && `FETCHER.beat_is_last);
    `LEMMA(knows_last_beat, !`READER.has_arrived || `READER.is_last == (slave.beat == 0))
    `LEMMA(keeps_fetch_listed, !`FETCHER.arrives || `FETCHER.beat_is_last || oldest != 0)
    `LEMMA(asks_only_with_room, !`FETCHER.asks || (!`FETCHER.is_flushing && `FETCHER.has_room))
    `LEMMA(counts_fetches, `FETCHER.open_bursts == fetches)
    `LEMMA(reserves_each_beat, `FETCHER.is_flushing || `FETCHER.reserved == owed)
    `LEMMA(reserves_only_what_fits, `FETCHER.is_flushing || `FETCHER.reserved <= DEPTH)
    `COVER(gets_instruction, `FETCHER.program_beat_fifo.has_head)
    `COVER(drops_a_fetch, `FETCHER.is_flushing && `FETCHER.arrives)
endmodule

bind tapegrad_open_read_fifo queued_field #(0, 3) payloads (.*);
bind tapegrad_core read_slave slave (.*);
bind tapegrad_core fetch_lemmas fetches (.*);
