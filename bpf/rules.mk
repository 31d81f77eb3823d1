include bpf/libbpf.mk

BPF_ARCH := $(if $(filter aarch64%,$(shell $(CC) -dumpmachine 2>/dev/null)),arm64,x86)
# A cross build cannot run its own link_object, and so takes the objects of a native build.
BPF_OBJECT_FOLDER ?= $(BUILD)/obj/bpf
BPF_VARIANTS := modern portable preemptible
BPF_FLAGS := -target bpf -mcpu=v2 -std=gnu11 -O2 -g -fno-stack-protector -I. -Ilib/include
# libbpf's BPF_CORE_READ nests its variable, and fills it through its address even when it is const.
BPF_WARNINGS = $(WARNINGS) -Wno-shadow -Wno-unknown-warning-option -Wno-default-const-init-var-unsafe
bpf_defines = -D__TARGET_ARCH_$(1) $(if $(filter portable,$(2)),,-DVARIANT_MODERN) \
	$(if $(filter preemptible,$(2)),-DVARIANT_PREEMPTIBLE)
OLDEST_CLANG := 14

LINK_OBJECT := $(BUILD)/obj/bpf/link_object
# NAME_VARIANT is built from bpf/NAME.bpf.c. A look is rare, so the portable one serves everywhere.
BPF_NAMES := $(BPF_VARIANTS:%=tracer_%) $(BPF_VARIANTS:%=scheduler_%) look_portable
BPF_BYTES := $(BPF_NAMES:%=$(BUILD)/generated/%.inc)
BPF_OBJECTS := $(foreach arch,x86 arm64,$(BPF_NAMES:%=$(BUILD)/obj/bpf/$(arch)/%.o))
bpf_part = $(word $(1),$(subst _, ,$(*F)))

$(LINK_OBJECT): bpf/link_object.c $(LIBBPF)
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< \
		$(shell pkg-config --cflags --libs $(LIBBPF_PACKAGES)) -o $@

$(BPF_OBJECTS): $(BUILD)/obj/bpf/%.o: $(LINK_OBJECT)
	$(call say,BPF,$@)
	$(Q)version=$$(echo __clang_major__ | $(CLANG) -E -P -) && [ $$version -ge $(OLDEST_CLANG) ] || \
		{ echo "dftracerd needs clang $(OLDEST_CLANG) or later, and $(CLANG) is $${version:-missing}." \
		"CLANG=PROGRAM chooses another." >&2; exit 1; }
	$(Q)$(CLANG) $(BPF_FLAGS) $(BPF_WARNINGS) $(call bpf_defines,$(*D),$(call bpf_part,2)) \
		$(shell pkg-config --cflags $(LIBBPF_PACKAGES)) -MD -MP -MT $@ \
		-c bpf/$(call bpf_part,1).bpf.c -o $(@:.o=.debug.o)
	$(Q)$(LINK_OBJECT) $(@:.o=.debug.o) $@

# An object's bytes as a C string.
$(BUILD)/generated/%.inc: $(BPF_OBJECT_FOLDER)/$(BPF_ARCH)/%.o
	$(call say,GEN,$@)
	$(Q)od -An -v -tx1 $< | LC_ALL=C sed 's/ /\\x/g; s/.*/"&"/' >$@

# The names of this architecture's syscalls, by number.
SYSCALL_NAMES := $(BUILD)/generated/syscall_names.inc
$(SYSCALL_NAMES):
	$(call say,GEN,$@)
	$(Q)$(CC) -dM -E -include asm/unistd.h -x c /dev/null | \
		sed -n '/__NR_syscalls /d; /__NR_arch_specific/d; s/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' >$@

# Both architectures, so that neither rots.
TEST_PROGRAMS += $(BPF_OBJECTS)
