# Sky130's constraints, for every step from synthesis to sign-off.

source [file join $::env(DESIGN_DIR) timing.sdc]
source [file join $::env(DESIGN_DIR) placement.tcl]
source [file join $::env(DESIGN_DIR) routing.tcl]
set_driving_cell -lib_cell sky130_fd_sc_hd__inv_2 -pin Y [all_inputs]

# A tie cell that touches an and3_1 or an a21boi_2 leaves a notch in the npc layer. Magic's DRC misses it, and the
# precheck does not. So in the last step that moves cells, each tie gets a free site on each side.
if {$step eq "OpenROAD.RepairDesignPostGRT"} {
    set_placement_padding -masters sky130_fd_sc_hd__conb_1 -left 1 -right 1
}
