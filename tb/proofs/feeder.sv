// Why the feeder's two queues do not overflow. The walker plans a pass only if there is room for it, and spends a
// credit on each column's block.

`define PASSES feeder.next_pass_fifo
`define SCALES cutter.scale_fifo

// Each count here is a register of its own, tied to its parts by a lemma. The solver then meets only short sums.
module feeder_lemmas (input clk, reset);
    localparam COLUMNS = 2 ** $bits(feeder.written_column), SCALES = `SCALES.rules.DEPTH + 1;
    typedef logic [$clog2(COLUMNS)+1:0] count;
    wire applies = proof.units_were_reset;
    wire walks_column = walker.walks && walker.is_column;

    // The columns' blocks that are in the cutter, and among them those that end a pass.
    wire push = `SCALES.push;
    wire pop = `SCALES.pop;
    tally #(SCALES) scaled_columns (.*, .value(timing.is_column));
    tally #(SCALES) scaled_passes (.*, .value(timing.is_column && timing.is_last));
    count cut_columns, cut_passes;
    always @(posedge clk) begin
        cut_columns <= reset ? 0 : cut_columns + walker.ends_column - feeder.has_column;
        cut_passes <= reset ? 0 : cut_passes + walker.ends_pass - `PASSES.publish;
    end
    `LEMMA(tallies_scales, scaled_columns.count == `SCALES.rules.total && scaled_passes.count == `SCALES.rules.total)
    `LEMMAS(knows_roles, SCALES, i >= `SCALES.rules.total
        || (scaled_columns.values[i] == `SCALES.roles.values[i][0]
            && scaled_passes.values[i] == &`SCALES.roles.values[i]))
    `LEMMA(counts_cut_columns, cut_columns == timing.read_columns.sum + scaled_columns.sum + timing.rounded_columns.sum)
    `LEMMA(counts_cut_passes, cut_passes == timing.read_passes.sum + scaled_passes.sum + timing.rounded_passes.sum)

    `LEMMA(hides_passes_being_cut, `PASSES.stored + `PASSES.push == `PASSES.published + cut_passes)
    `LEMMA(plans_pass_once, `PASSES.push == timing.read_passes.stages[1])
    // The walker looks at `has_room` two cycles before its push.
    `LEMMA(keeps_room_for_two, !`PASSES.has_room || `PASSES.stored < `PASSES.rules.DEPTH - 2)
    `LEMMA(keeps_room_for_one, !walks_column || `PASSES.stored < `PASSES.rules.DEPTH - 1)
    `LEMMA(plans_long_passes,
        (!walker.in_columns || walker.last_turn > 0) && (!`PASSES.push || walker.pass_last_turn > 0))
    `LEMMA(ends_pass_on_time, feeder.ends_pass == (`PASSES.has_head && feeder.turn == feeder.next_pass_last_turn))
    `LEMMA(turns_within_pass, `PASSES.has_head ? feeder.turn <= feeder.next_pass_last_turn : feeder.turn == 0)
    `COVER(runs_pass, `PASSES.has_head)

    // The columns of the pass that the walker is gathering, of the one that is pushed, and of the one that is popped.
    count gathered, pushed, popped;
    if (`CELLS > 1) assign gathered = walker.in_columns ? walker.cell_number : 0;
    else assign gathered = 0;
    assign pushed = `PASSES.push ? walker.pass_last_cell + 1 : 0;
    assign popped = `PASSES.pop ? feeder.next_pass_last_cell + 1 : 0;
    // The columns of the queued passes, and all that have been walked and are not yet of a finished pass.
    count planned, walked;
    // The current pass's reads, and the columns that have been walked and not yet read.
    count reads, unread;
    // The queue of the columns' blocks is a RAM. A block counts from its write until a cycle after its read.
    count stored;
    always @(posedge clk) begin
        planned <= reset ? 0 : planned + pushed - popped;
        walked <= reset ? 0 : walked + walker.ends_column - popped;
        reads <= reset || `PASSES.pop ? 0 : reads + feeder.reads_column;
        unread <= reset ? 0 : unread + walker.ends_column - feeder.reads_column;
        stored <= reset ? 0 : stored + feeder.has_column - feeder.frees_column;
    end
    wire count spent = COLUMNS - walker.free_columns;

    `RULE(columns_never_overflow, !feeder.has_column || $signed(stored) < COLUMNS)
    `LEMMA(spends_credit_on_each_column, walker.free_columns <= COLUMNS && stored + cut_columns == spent)
    `LEMMA(keeps_credits, walker.free_columns >= (walker.has_free_columns ? 2 : walks_column))
    `LEMMA(counts_planned, planned == 16'(`PASSES.last_cells.words.sum) + `PASSES.rules.total)
    `LEMMA(counts_walked, walked == 16'(planned) + pushed + gathered)
    `LEMMA(counts_reads,
        reads == (feeder.turn > feeder.next_pass_last_cell ? feeder.next_pass_last_cell + 1 : feeder.turn))
    `LEMMA(counts_unread, spent == 16'(unread) + feeder.reads_column_1 + feeder.reads_column_2)
    `LEMMA(reads_only_what_was_walked, walked <= 16'(unread) + reads)
endmodule

// No word in a queue has zero in this field. It is bound into that queue.
module nonzero_field #(parameter LOW = 0, BITS = 1) (input clk, has_head);
    wire applies = proof.units_were_reset;
    reg [rules.DEPTH-1:0] is_nonzero;
    always @(posedge clk) if (storage.write) is_nonzero[storage.write_address] <= |storage.write_data[LOW+:BITS];
    `ASSUME(ram_remembers, rules.collides || |storage.found[LOW+:BITS] == is_nonzero[storage.read_address])

    `LEMMA(holds_at_head, !has_head || |storage.read_data[LOW+:BITS])
    `LEMMAS(holds_in_ram, rules.DEPTH, $bits(rules.fetched)'(i - rules.fetched) >= rules.stored || is_nonzero[i])
endmodule

// A scale ends with the fields `is_column` and `is_last`.
bind tapegrad_scale_fifo queued_field #($bits(head) - 2, 2) roles (.*);
// A pass begins with the fields `last_row`, `last_cell` and `last_turn`.
`define ROW_BITS $bits(feeder.pass_last_row)
`define CELL_BITS $bits(feeder.pass_last_cell)
bind tapegrad_next_pass_fifo queued_field #(`ROW_BITS, `CELL_BITS, 1) last_cells (.*);
bind tapegrad_next_pass_fifo nonzero_field #(`ROW_BITS + `CELL_BITS, `ROW_BITS) last_turns (.*);
bind tapegrad_matrix_unit feeder_lemmas feeding (.*);
