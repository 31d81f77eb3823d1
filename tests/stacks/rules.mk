# Native stacks, of programs that are optimised and have no frame pointers.

OBJCOPY ?= objcopy
FORTRAN ?= gfortran
STACKED := $(BUILD)/tests/stacks
STACKED_FLAGS := -O2 -fomit-frame-pointer -fno-optimize-sibling-calls
STACKED_PROGRAMS := $(addprefix $(STACKED)/,chain chain-debug chain-clang chain-split chain-stripped \
	chain-static shapes solver libfirst.so libsecond.so)
TEST_PROGRAMS += $(STACKED_PROGRAMS)
CHAIN = $(PROJECT_FLAGS) $(WARNINGS) $(STACKED_FLAGS) -pthread $< -o $@

$(STACKED)/chain: tests/stacks/programs/chain.c
	$(call say,CC,$@)
	$(Q)$(CC) $(CHAIN) -ldl

$(STACKED)/chain-debug: tests/stacks/programs/chain.c
	$(call say,CC,$@)
	$(Q)$(CC) $(CHAIN) -ldl -g -no-pie -Wl,--build-id

$(STACKED)/chain-clang: tests/stacks/programs/chain.c
	$(call say,CC,$@)
	$(Q)$(CLANG) $(CHAIN) -ldl -g -fno-asynchronous-unwind-tables -fno-unwind-tables

$(STACKED)/chain-static: tests/stacks/programs/chain.c
	$(call say,CC,$@)
	$(Q)$(CC) $(CHAIN) -static -DSTATIC

$(STACKED)/chain-split: $(STACKED)/chain-debug
	$(call say,STRIP,$@)
	$(Q)$(OBJCOPY) --only-keep-debug --compress-debug-sections $< $@.debug
	$(Q)$(OBJCOPY) --strip-all --add-gnu-debuglink=$@.debug $< $@

# One function keeps its name, and its neighbours must not take it.
$(STACKED)/chain-stripped: $(STACKED)/chain
	$(call say,STRIP,$@)
	$(Q)$(OBJCOPY) --strip-all --keep-symbol=middle $< $@

$(STACKED)/lib%.so: tests/stacks/programs/plugin.c
	$(call say,CC,$@)
	$(Q)$(CC) $(CHAIN) -fPIC -shared -DNAME=in_$*

$(STACKED)/shapes: tests/stacks/programs/shapes.cpp
	$(call say,CXX,$@)
	$(Q)$(CXX) -std=c++17 $(STACKED_FLAGS) $< -o $@

$(STACKED)/solver: tests/stacks/programs/solver.f90
	$(call say,FC,$@)
	$(Q)$(FORTRAN) $(STACKED_FLAGS) -g -fno-inline -J$(@D) $< -o $@

SUITES += test-stacks
.PHONY: test-stacks
test-stacks: all $(STACKED_PROGRAMS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,stacks,tests/stacks)

tidy/tests/stacks/programs/plugin.c: TIDY_FLAGS = -DNAME=in_plugin
