  // LibreLane defines this. A latch takes 31 um^2, where a flip-flop with an enable takes 74.
  // The latches are open for the first half of the cycle after the enable.
  genvar w, b;
  generate
    for (w = 0; w < WORDS; w = w + 1) begin : word
      wire open;
      // The constraints find the gates by this name, to keep clock buffers off their outputs.
      __PREFIX__lgcp_1 word_gate (.CLK(clk), .GATE(write[w]), .GCLK(open));
      for (b = 0; b < BITS; b = b + 1) begin : position
        __PREFIX__dlhq_1 word_latch (.GATE(open), .D(data[b]), .Q(words[w*BITS+b]));
      end
    end
  endgenerate
