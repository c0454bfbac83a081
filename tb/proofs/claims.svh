// The kinds of statement in a proof. Each holds in every cycle in which its module's wire `applies` is high.
//
// A RULE is what is proved, and proofs.toml plants a fault that breaks it. A LEMMA is proved too, but serves only to
// make the induction go through. A PROMISE is a lemma that another proof may take as given. An ASSUME is about what
// lies outside the proof. A COVER must happen in some run.
//
// scripts/prove.py includes this file twice. With GIVEN, another proof has proved the files that follow. With
// SEARCH, the solver proves nothing, and looks for the runs of the covers and of the planted faults.

`define ASSUME(name, holds) always_comb name: assume (!applies || (holds));
`ifdef GIVEN
    `define RULE(name, holds)
    `define LEMMA(name, holds)
    `define COVER(name, happens)
    `ifdef SEARCH
        `define PROMISE(name, holds) `ASSUME(name, !proof.is_settling || (holds))
    `else
        `define PROMISE(name, holds) `ASSUME(name, holds)
    `endif
`elsif SEARCH
    `define RULE(name, holds) wire name = !applies || (holds); `LEMMA(name``_held, name)
    `define LEMMA(name, holds) `ASSUME(name, !proof.is_settling || (holds))
    `define PROMISE(name, holds) `LEMMA(name, holds)
    `define COVER(name, happens) always_comb name: assert (!(applies && proof.is_plain_run && (happens)));
`else
    `define RULE(name, holds) always_comb name: assert (!applies || (holds));
    `define LEMMA(name, holds) `RULE(name, holds)
    `define PROMISE(name, holds) `RULE(name, holds)
    `define COVER(name, happens)
`endif

// A lemma for each `i` below `count`.
`define LEMMAS(name, count, holds) \
    for (genvar i = 0; i < (count); i++) begin : name \
        `LEMMA(lemma, holds) \
    end
