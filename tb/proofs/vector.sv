// Why the vector unit's queues of turns do not overflow: the walker spends a credit on each turn.

module vector_lemmas (input frees_turn);
    wire applies = proof.units_were_reset;
    // The turns that the requester has not yet reported to the issuer.
    wire [7:0] unread = requester.unread_fifo.rules.total + requester.has_turn
        + requester.request_fifo.turn_ends.words.sum + $countones(requester.read_turns);

    `LEMMA(keeps_credits,
        walker.credits + issuer.open_turn_fifo.rules.total + frees_turn == issuer.open_turn_fifo.rules.DEPTH)
    `LEMMA(hides_unread_turns, issuer.open_turn_fifo.stored - issuer.open_turn_fifo.published == unread)
    `LEMMA(has_later_lines_only_of_a_turn, requester.has_turn || !requester.has_later)
    // The issuer finds a turn's end a cycle ahead, and so must be sure that the turn is still there.
    `LEMMA(counts_beats,
        issuer.is_real ? issuer.number <= issuer.current_last_beat : issuer.is_idling == (issuer.number > 0))
    `LEMMA(idles_only_with_totals, issuer.has_totals || !issuer.is_idling)
    `LEMMA(ends_only_real_turn,
        issuer.reaches_last_beat == (issuer.is_real && issuer.number > 0 && issuer.number == issuer.current_last_beat))
    `COVER(spends_all_credits, walker.credits == 0)
    `COVER(gets_credit_back, frees_turn)
endmodule

// The field `ends_turn` is bit 1 of a request.
bind tapegrad_request_fifo queued_field #(1, 1, 1) turn_ends (.*);
bind tapegrad_vector_unit vector_lemmas lemmas (.*);
