# `make` tests the Verilog. `make GATES=yes` tests gate_level_netlist.v, and needs PDK_ROOT.

SIM ?= icarus
TOPLEVEL_LANG ?= verilog
COCOTB_TOPLEVEL = tb
COCOTB_TEST_MODULES = test

ifeq ($(GATES),yes)
SIM_BUILD = sim_build/gl
CELL_MODELS = $(PDK_ROOT)/sky130A/libs.ref/sky130_fd_sc_hd/verilog
COMPILE_ARGS += -DGL_TEST -DFUNCTIONAL -DUSE_POWER_PINS -DSIM -DUNIT_DELAY=\#1
VERILOG_SOURCES += $(CELL_MODELS)/primitives.v $(CELL_MODELS)/sky130_fd_sc_hd.v gate_level_netlist.v
else
SIM_BUILD = sim_build/rtl
VERILOG_SOURCES += $(addprefix ../src/,__SOURCE_NAMES__)
endif
VERILOG_SOURCES += psram.v tb.v

include $(shell cocotb-config --makefiles)/Makefile.sim
