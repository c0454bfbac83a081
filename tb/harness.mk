# Builds the simulator from the C++ that Verilator wrote. Verilator's own makefile gives the lists of files.
#
# Most of a small file's compile time goes to Verilator's headers, so the files are compiled in a few groups. FAST_GROUPS
# numbers the groups of the code that runs in every cycle, from 0.
include Vbench.mk

# The objects that are the same for every chip. No bench calls C through DPI.
RUNTIME = $(filter-out verilated_dpi.o,$(VK_GLOBAL_OBJS))

FAST_FILES = $(VM_FAST) harness
FAST_OBJECTS = $(FAST_GROUPS:%=fast_%.o)
OBJECTS = $(FAST_OBJECTS)
# The code that runs only at the start needs a group of its own only if the rest is optimised.
ifeq ($(OPT_FAST),$(OPT_SLOW))
FAST_FILES += $(VM_SLOW)
else
OBJECTS += slow.o
endif

.PHONY: runtime
runtime: $(RUNTIME)

simulator: $(OBJECTS) $(RUNTIME)
	$(LINK) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(FAST_OBJECTS): fast_%.o:
	printf '#include "%s.cpp"\n' $(FAST_FILES) | awk 'NR % $(words $(FAST_GROUPS)) == $*' > fast_$*.cpp
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) $(OPT_FAST) -c fast_$*.cpp -o $@

slow.o:
	printf '#include "%s.cpp"\n' $(VM_SLOW) > slow.cpp
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) $(OPT_SLOW) -c slow.cpp -o $@
