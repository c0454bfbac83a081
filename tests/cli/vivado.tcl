# Stand-ins for the commands of Vivado that `package_ip.tcl` calls. They show that the script is valid Tcl, that its
# files exist, and what it declares. They cannot show that Vivado accepts it.
#
# An object is its path, such as `core/s_axi/AWADDR`. Each property that is set is printed with its object.

set argc 0
set argv {}
# The properties that each kind of object may be given.
set properties(fileset) {top}
set properties(core) {name display_name description}

proc create_project {args} {}
proc update_compile_order {args} {}
proc close_project {} {}
proc current_fileset {} { return fileset }
proc add_files {option files} {
    foreach file $files {
        if {![file isfile $file]} { error "no file $file" }
        puts $::log "file [file tail $file]"
    }
}
proc set_property {name value object} {
    if {$name ni $::properties($object)} { error "$object has no property $name" }
    puts $::log "$object $name $value"
}

namespace eval ipx {
    proc package_project {args} {}
    proc current_core {} { return core }
    proc add {parent name properties} {
        if {![info exists ::properties($parent)]} { error "no object $parent" }
        if {[info exists ::properties($parent/$name)]} { error "$parent has $name twice" }
        set ::properties($parent/$name) $properties
        return $parent/$name
    }
    proc add_bus_interface {name core} {
        add $core $name {abstraction_type_vlnv bus_type_vlnv interface_mode master_address_space_ref slave_memory_map_ref}
    }
    proc add_port_map {name bus} { add $bus $name physical_name }
    proc add_bus_parameter {name bus} { add $bus $name value }
    proc add_address_space {name core} { add $core space:$name {range width} }
    proc add_memory_map {name core} { add $core map:$name {} }
    proc add_address_block {name map} { add $map $name {range width} }
    foreach command {
        remove_all_bus_interface remove_all_memory_map remove_all_address_space
        create_xgui_files update_checksums check_integrity
    } {
        proc $command {core} {}
    }
    proc save_core {core} { puts $::log saved }
}

set log [open vivado.log w]
source "out of the way/package_ip.tcl"
close $log
