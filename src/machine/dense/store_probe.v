
    // A write reaches the banks three cycles after its request. Loads write there too, and are not printed.
    reg [2:0] __CORE___vector_writes = 0;
    always @(posedge clk) begin
        __CORE___vector_writes <= {__CORE___vector_writes[1:0], chip.__CORE__.scratchpad.vector_write_valid};
        if (watching && counting && __CORE___vector_writes[2]) begin
__STORES__        end
    end
