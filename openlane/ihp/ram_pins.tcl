# Buffers and hold margins for the pins of IHP's SRAM macros.

# The macros' timing tables end at 0.6 ns of slew and 64 fF of load, which the long wires to their pins exceed. The
# resizer does not repair that, so each pin that carries a signal gets a buffer beside it.
if {$step eq "OpenROAD.RepairDesignPostGPL" && [[ord::get_db_block] findInst ram_pin_1] eq "NULL"} {
    set block [ord::get_db_block]
    set beyond_halo [expr {14 * [$block getDbUnitsPerMicron]}]
    set count 0
    foreach ram [$block getInsts] {
        if {![$ram isBlock]} continue
        foreach pin [$ram getITerms] {
            set far [$pin getNet]
            if {$far eq "NULL" || [$pin isSpecial] || [$far isSpecial] || [llength [$far getITerms]] < 2} continue
            set driver [$far getFirstOutput]
            # The clock has no driver yet, and a constant has no slew.
            if {$driver eq "NULL" || [string match *_tie* [[[$driver getInst] getMaster] getName]]} continue

            lassign [expr {[$pin isOutputSignal] ? {_buf_4 A X} : {_buf_2 X A}}] kind to_ram to_logic
            set master [[ord::get_db] findMaster [string map [list _stdcell $kind] $::env(STD_CELL_LIBRARY)]]
            set buffer [odb::dbInst_create $block $master ram_pin_[incr count]]
            set near [odb::dbNet_create $block ram_pin_${count}_net]
            $pin disconnect
            $pin connect $near
            [$buffer findITerm $to_ram] connect $near
            [$buffer findITerm $to_logic] connect $far

            lassign [$pin getAvgXY] found x y
            set faces_up [expr {$y > [[$ram getBBox] yMin] + [[$ram getBBox] getDY] / 2}]
            $buffer setLocation $x [expr {$faces_up ? $y + $beyond_halo : $y - $beyond_halo}]
            $buffer setPlacementStatus PLACED
        }
    }
}

# Once those buffers have legal places they are fixed there. Refining the placement would slide them along their wires.
if {$step eq "OpenROAD.CTS"} {
    foreach cell [[ord::get_db_block] getInsts] {
        if {[string match ram_pin_* [$cell getName]]} { $cell setPlacementStatus FIRM }
    }
}

# The clock's wires to the macros go round them, and so are slower than the resizer estimates.
if {$step eq "OpenROAD.ResizerTimingPostCTS"} {
    foreach pin [get_pins -quiet */A_CLK] { set_clock_uncertainty -hold 0.25 $pin }
}
