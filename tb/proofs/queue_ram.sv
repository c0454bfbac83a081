// What queue.sv takes for granted of a queue's RAM: a read gives the word that was last written to its address, unless
// that is being written too, and the word stays until the next read.

module ram_rules #(parameter WORDS = 2, BITS = 1) (
    input clk, write, read,
    input [$clog2(WORDS)-1:0] write_address, read_address,
    input [BITS-1:0] write_data, read_data
);
    wire applies = 1;
    // The solver picks any one address, and the proof follows the word there.
    reg [$clog2(WORDS)-1:0] address;
    reg [BITS-1:0] word, old_data;
    reg is_written = 0, gives_word = 0, keeps_data = 0;
    wire writes = write && write_address == address;
    always @(posedge clk) begin
        address <= address;
        if (writes) {is_written, word} <= {1'b1, write_data};
        gives_word <= read && read_address == address && is_written && !writes;
        keeps_data <= !read;
        old_data <= read_data;
    end

    `RULE(gives_what_was_written, (!gives_word || read_data == word) && (!keeps_data || read_data == old_data))
    `LEMMA(keeps_word, !is_written || storage.words[address] == word)
endmodule

bind tapegrad_queue_ram ram_rules #(WORDS, BITS) rules (.*);
