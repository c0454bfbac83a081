# Sky130's constraints, for every step from synthesis to sign-off.

source [file join $::env(DESIGN_DIR) timing.sdc]
source [file join $::env(DESIGN_DIR) placement.tcl]
set_driving_cell -lib_cell sky130_fd_sc_hd__inv_2 -pin Y [all_inputs]

# A tie cell that touches one of these two cells leaves a notch in the npc layer. Magic's DRC misses it, and
# the precheck does not. If the placement has such a pair, all ties get a free site on each side before routing.
if {$step eq "OpenROAD.GlobalRouting"} {
    set tie sky130_fd_sc_hd__conb_1
    set tie_edges {}
    set other_edges {}
    foreach cell [[ord::get_db_block] getInsts] {
        set box [$cell getBBox]
        set edges [list "[$box xMin],[$box yMin]" "[$box xMax],[$box yMin]"]
        switch -- [[$cell getMaster] getName] $tie {
            lappend tie_edges {*}$edges
        } sky130_fd_sc_hd__and3_1 - sky130_fd_sc_hd__a21boi_2 {
            lappend other_edges {*}$edges
        }
    }
    foreach edge $other_edges {
        if {$edge in $tie_edges} {
            set_placement_padding -masters $tie -left 1 -right 1
            detailed_placement
            optimize_mirroring
            break
        }
    }
}
