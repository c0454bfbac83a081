# Verilator's own makefile, and a name for the part of the build that is the same for every chip.
include Vbench.mk

.PHONY: runtime
runtime: $(VK_GLOBAL_OBJS)
