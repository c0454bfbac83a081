# `make` tests the Verilog. `make GATES=yes` tests gate_level_netlist.v, and needs PDK_ROOT.

SIM ?= icarus
TOPLEVEL_LANG ?= verilog
COCOTB_TOPLEVEL = tb
COCOTB_TEST_MODULES = test

ifeq ($(GATES),yes)
SIM_BUILD = sim_build/gl
COMPILE_ARGS += -DGL_TEST -DFUNCTIONAL{{ " -DUSE_POWER_PINS" if has_supplies else "" }} -DSIM -DUNIT_DELAY=\#1
MODELS = {{ models | join(" ") }}
VERILOG_SOURCES += {{ "sim_build/models.v" if undelayed_primitives else "$(MODELS)" }} gate_level_netlist.v
else
SIM_BUILD = sim_build/rtl
VERILOG_SOURCES += $(addprefix ../src/,{{ sources | join(" ") }})
endif
VERILOG_SOURCES += {{ "psram.v " if needs_pmod else "" }}tb.v

include $(shell cocotb-config --makefiles)/Makefile.sim
{% if undelayed_primitives %}

# The foundry's flip-flops and latches have no delay, so their data would overtake the clock wherever a branch of the
# clock tree has more buffers than another. This gives each of them 1 ns.
sim_build/models.v: $(MODELS)
	mkdir -p sim_build
	sed -E 's/^\s*({{ undelayed_primitives }})\w* /&#1 /' $^ > $@
{% endif %}
