    // Of several cores, the first one's cycles are counted.
    // The four units work at once. A cycle counts for the oldest unfinished instruction of the first that works: the
    // matrix unit, the vector unit, the load unit or the store unit.
    localparam LOAD = 0, STORE = 1, MATRIX = 2, LANES = 3;
    // The next instruction that the dispatcher hands on. The sequencer may take a jump before that jump has ended.
    reg [__COUNTER_BITS__-1:0] next;
    reg has_jumped;
    // For each unit, a ring of the positions of its unfinished instructions, of which there are never more than 63.
    reg [__COUNTER_BITS__-1:0] unfinished[0:255];
    // The rings' pointers: the oldest instruction, the first that has not started, and the first free place.
    reg [5:0] oldest[0:3], unstarted[0:3], newest[0:3];
    integer unit;
    always @(posedge clk) if (!counting) begin
        {next, has_jumped} <= 0;
        for (unit = 0; unit < 4; unit = unit + 1) {oldest[unit], unstarted[unit], newest[unit]} <= 0;
    end else begin
        if (chip.__CORE__.control_unit.sequencer.jumps) has_jumped <= 1;
        if (chip.__CORE__.control_unit.sequencer.ends_control) begin
            next <= has_jumped || chip.__CORE__.control_unit.sequencer.jumps
                ? chip.__CORE__.control_unit.sequencer.target : next + 1;
            has_jumped <= 0;
        end
        for (unit = 0; unit < 4; unit = unit + 1) begin
            if (chip.__CORE__.control_unit.dispatcher.pushes[unit]) begin
                unfinished[64*unit+newest[unit]] <= next;
                newest[unit] <= newest[unit] + 1;
                next <= next + 1;
            end
            if (chip.__CORE__.starts[unit]) unstarted[unit] <= unstarted[unit] + 1;
            if (chip.__CORE__.finishes[unit]) oldest[unit] <= oldest[unit] + 1;
        end
    end
    wire [3:0] is_open = {oldest[3] != newest[3], oldest[2] != newest[2], oldest[1] != newest[1], oldest[0] != newest[0]};
    wire [3:0] works = is_open & {
        chip.__CORE__.vector_unit.issuer.has_beat, chip.__CORE__.cells_work,
        oldest[STORE] != unstarted[STORE], oldest[LOAD] != unstarted[LOAD]
    };
    // With no unit at work, the cycle counts for an instruction that waits for results or is on its way to them.
    wire [1:0] charged = works[MATRIX] ? MATRIX : works[LANES] ? LANES : works[LOAD] ? LOAD : works[STORE] ? STORE
        : is_open[MATRIX] ? MATRIX : is_open[LANES] ? LANES : is_open[LOAD] ? LOAD : STORE;
    wire [__COUNTER_BITS__-1:0] position = |is_open ? unfinished[{charged, oldest[charged]}] : next;
    wire [2:0] cause = works[MATRIX] ? WORKING : works[LANES] ? VECTOR : |works ? MEMORY : |is_open ? RESULTS : INSTRUCTION;
