# A change to LibreLane's global routing. The timing constraints source this file, as they do placement.tcl.

# Slew and load are repaired once more after global routing, when the detours are known. LibreLane would then route
# every net afresh, with other detours that nothing repairs. So GRT_DESIGN_REPAIR_RUN_GRT is off, and only the nets of
# the cells that moved are routed again. A few of those get new detours, which the later passes repair.
if {$step eq "OpenROAD.RepairDesignPostGRT"} {
    rename repair_design repair_design_once
    proc repair_design {args} {
        # A cell that repairs hold is slow on purpose, and the repair would replace it with a fast buffer.
        set hold_cells [get_cells -quiet hold*]
        foreach cell $hold_cells { set_dont_touch $cell }
        foreach pass {1 2 3} {
            repair_design_once {*}$args
            global_route -start_incremental -allow_congestion
            detailed_placement
            optimize_mirroring
            global_route -end_incremental -allow_congestion
            estimate_parasitics -global_routing
        }
        foreach cell $hold_cells { unset_dont_touch $cell }
    }
}
