# `make` tests the Verilog. `make GATES=yes` tests gate_level_netlist.v, and needs PDK_ROOT.

SIM ?= icarus
TOPLEVEL_LANG ?= verilog
COCOTB_TOPLEVEL = tb
COCOTB_TEST_MODULES = test

ifeq ($(GATES),yes)
SIM_BUILD = sim_build/gl
COMPILE_ARGS += -DGL_TEST -DFUNCTIONAL{{ " -DUSE_POWER_PINS" if has_supplies else "" }} -DSIM -DUNIT_DELAY=\#1
VERILOG_SOURCES += {{ models | join(" ") }} gate_level_netlist.v
else
SIM_BUILD = sim_build/rtl
VERILOG_SOURCES += $(addprefix ../src/,{{ sources | join(" ") }})
endif
VERILOG_SOURCES += {{ "psram.v " if needs_pmod else "" }}tb.v

include $(shell cocotb-config --makefiles)/Makefile.sim
