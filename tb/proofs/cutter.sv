// Why the cutter's two queues do not overflow. A piece leaves in each cycle in which a scale is at hand. In any other
// cycle, the queue of pieces holds only one block and the few pieces that came after it.

`define PIECES cutter.waiting_fifo
`define SCALES cutter.scale_fifo

module cutter_promise;
    wire applies = proof.units_were_reset;
    `PROMISE(has_room_for_scale, !`SCALES.push || `SCALES.stored < `SCALES.rules.DEPTH)
endmodule

bind tapegrad_matrix_unit cutter_promise promise ();

`ifndef GIVEN
module cutter_lemmas (input clk, reset);
    localparam DEPTH = `PIECES.rules.DEPTH;
    // The cycles from the push of a block's last piece until its scale can be at the head of its queue.
    localparam TO_HEAD = timing.TO_SCALE + 1;
    wire applies = proof.units_were_reset;
    wire [$clog2(DEPTH):0] waiting = `PIECES.rules.total;
    // For each waiting piece, the blocks that end with it or later.
    wire [DEPTH+1:0][$clog2(DEPTH):0] ends = `PIECES.ends.words.list.sums;

    `LEMMA(holds_few_pieces, waiting <= DEPTH)
    `LEMMAS(has_short_blocks, DEPTH + 1 - timing.PIECES, i + timing.PIECES > waiting || ends[i] > ends[i+timing.PIECES])
    `LEMMAS(has_short_rest, DEPTH, ends[i] > 0 || waiting <= i + timing.pushed)
    `LEMMA(has_scale_for_each_block, ends[0] == 8'(`SCALES.rules.total) + timing.scales.up_to[timing.TO_SCALE])
    `LEMMAS(has_late_ends_last, TO_HEAD, ends[waiting > i ? waiting - i - 1 : 0] >= timing.scales.up_to[i+1])
    `LEMMA(shows_older_piece, `PIECES.has_head || ends[0] <= timing.scales.up_to[1])
    `LEMMA(shows_older_scale,
        `SCALES.has_head ? `SCALES.stored >= timing.scales.out : `SCALES.stored == timing.scales.out)
    `COVER(rounds_block, `SCALES.pop)
endmodule

bind tapegrad_waiting_fifo queued_field #($bits(head) - 1, 1, 1) ends (.*);
bind tapegrad_matrix_unit cutter_lemmas pieces (.*);
`endif
