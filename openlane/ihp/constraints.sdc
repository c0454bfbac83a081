# IHP's constraints, for every step from synthesis to sign-off.

source [file join $::env(DESIGN_DIR) timing.sdc]
source [file join $::env(DESIGN_DIR) placement.tcl]
source [file join $::env(DESIGN_DIR) routing.tcl]
source [file join $::env(DESIGN_DIR) ram_pins.tcl]
set_driving_cell -lib_cell [string map {_stdcell _buf_4} $::env(STD_CELL_LIBRARY)] -pin X [all_inputs]
