// The cutter's pipelines never stall, so each event reaches the next queue after a fixed time. This proof must look
// back as far as they are long, so it leaves the queues' words to cutter.sv and feeder.sv.

module cutter_timing (input clk, reset);
    // The halfwords of a piece, and the pieces of a whole block.
    localparam WIDTH = $bits(cutter.waiting_values) / 16, PIECES = 32 / WIDTH;
    // The cycles from the walker's step to the push of its piece, and from there to the push of its block's scale.
    localparam TO_PIECE = 9, TO_SCALE = $clog2(WIDTH) + 1;
    // The cycles from the pop of a block's scale to the block at the feeder. For INT8, the cutter also sums products.
    localparam TO_FEEDER = 6 + (`FORMAT == "mxint8" ? $clog2(WIDTH) : 0);
    wire applies = proof.units_were_reset;

    wire [3:0] number;
    if (PIECES > 1) assign number = walker.number;
    else assign number = 0;
    wire is_in_slice = walker.in_rows || walker.in_turning || walker.in_columns;
    wire [4:0] last_number = walker.last_place / WIDTH;
    `LEMMA(knows_last_piece, !is_in_slice || (number <= last_number && walker.is_last_piece == (number == last_number)))
    `PROMISE(walks_only_factors, walker.in_rows || walker.in_columns || (!walker.walks && number == 0))
    `PROMISE(knows_factor, !is_in_slice || walker.is_column == walker.in_columns)

    wire pushes_piece = cutter.finding_8;
    wire ends_block = pushes_piece && cutter.new_waiting[16*WIDTH];
    // The pieces of the current block that have been pushed, and the walker's count of them.
    reg [3:0] pushed;
    reg [TO_PIECE:1][3:0] numbers;
    always @(posedge clk) begin
        pushed <= reset || ends_block ? 0 : pushed + pushes_piece;
        numbers <= reset ? 0 : {numbers, number};
    end
    `LEMMA(follows_walker, pushed == numbers[TO_PIECE])
    `PROMISE(has_short_blocks, pushed < PIECES && (!pushes_piece || ends_block || pushed < PIECES - 1))

    // Of all blocks, the feeder's proof follows those of the columns, and among them those that end a pass.
    wire is_column = cutter.new_scale[$bits(cutter.new_scale)-2];
    wire is_last = cutter.new_scale[$bits(cutter.new_scale)-1];
    wire pops_column = cutter.ends_block && cutter.scale_role_is_column;
    delay #(TO_SCALE + 1) scales (.*, .value(ends_block));
    delay #(TO_PIECE + TO_SCALE) read_columns (.*, .value(walker.ends_column));
    delay #(TO_PIECE + TO_SCALE) read_passes (.*, .value(walker.ends_pass));
    delay #(TO_FEEDER) rounded_columns (.*, .value(pops_column));
    delay #(TO_FEEDER) rounded_passes (.*, .value(pops_column && cutter.scale_role_is_last));
    `PROMISE(pushes_scale, cutter.has_scale == scales.stages[TO_SCALE])
    `PROMISE(pushes_column, (cutter.has_scale && is_column) == read_columns.out)
    `PROMISE(pushes_pass, (cutter.has_scale && is_column && is_last) == read_passes.out)
    `PROMISE(gives_column, feeder.has_column == rounded_columns.out)
    `PROMISE(gives_pass, (feeder.has_column && feeder.role_is_last) == rounded_passes.out)
endmodule

bind tapegrad_matrix_unit cutter_timing timing (.*);
