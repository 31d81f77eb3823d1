# `make soak-arm`: a cross build for aarch64, whose tests run in a guest on Debian's arm64 kernels.

ARM_KERNELS ?= 6.12 6.12-16k 6.1
ARM := $(BUILD)/arm
ARM_ROOT := $(abspath $(ARM))/root
ARM_BUILD := $(ARM)/build
ARM_MODULES := virtio_pci virtio_blk virtio_console crc32c_generic ext4 9p 9pnet_virtio fuse overlay
ARM_BPF_OBJECTS := $(filter $(BUILD)/obj/bpf/arm64/%,$(BPF_OBJECTS))

# Return addresses are signed, as they are in the distributions that Grace Hopper runs.
ARM_FLAGS := --sysroot=$(ARM_ROOT) -mbranch-protection=standard \
	-Wl,-rpath-link,$(abspath $(ARM_BUILD))/lib
ARM_MAKE = PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM_ROOT)/usr/share/pkgconfig \
	$(MAKE) BUILD=$(ARM_BUILD) BPF_OBJECT_FOLDER=$(BUILD)/obj/bpf SLURM_PREFIX= \
	CC='aarch64-linux-gnu-gcc $(ARM_FLAGS)' CXX='aarch64-linux-gnu-g++ $(ARM_FLAGS)' \
	FORTRAN='aarch64-linux-gnu-gfortran $(ARM_FLAGS)' CLANG='$(CLANG) --target=aarch64-linux-gnu $(ARM_FLAGS)' \
	AR=aarch64-linux-gnu-ar OBJCOPY=aarch64-linux-gnu-objcopy 'python_variable=$$(ARM_PYTHON_$$(2))'
ARM_PYTHON_LDVERSION := 3.11
ARM_PYTHON_INCLUDEPY = $(abspath $(BUILD)/../root)/usr/include/python$(ARM_PYTHON_LDVERSION)

SOAKS += soak-arm
.PHONY: soak-arm arm-guest $(ARM)/payload/payload.tar
soak-arm: arm-guest
	$(Q)DFTRACER_ARM_KERNELS='$(ARM_KERNELS)' $(call pytest,pytest,$@,tests/arm --timeout 0 -rP)

arm-guest: deps-build deps-vm deps-soak-arm
	$(Q)$(MAKE) -j$(JOBS) $(ARM)/root.img $(ARM)/payload/payload.tar \
		$(ARM_KERNELS:%=$(ARM)/linux-%/initramfs) $(VENVS)/pytest/.ready

$(ARM)/root.ready: tests/arm/extract-root.sh
	$(call say,SYSROOT,$(ARM)/root)
	$(Q)PYTHON=$(PYTHON) $< $(ARM_ROOT)
	$(Q)touch $@

$(ARM)/root.img: $(ARM)/root.ready
	$(call say,GUEST,$@)
	$(Q)rm -f $@ && mke2fs -q -t ext4 -b 4096 -O ^has_journal -d $(ARM_ROOT) $@ 3G >/dev/null

$(ARM)/linux-%/vmlinuz: tests/vm/fetch-kernel.sh
	$(call say,KERNEL,$@)
	$(Q)$< $(RELEASE_WITH_$(*:-16k=)) $(@D) arm64$(findstring -16k,$*) $(ARM_MODULES)

$(ARM)/linux-%/initramfs: $(ARM)/linux-%/vmlinuz $(ARM)/root.ready tests/arm/initramfs.sh \
		tests/arm/init.sh tests/vm/shell.sh
	$(call say,CPIO,$@)
	$(Q)cp $(ARM_ROOT)/bin/busybox $(filter %.sh,$^) $(@D) && mv $(@D)/initramfs.sh $(@D)/init
	$(Q)cd $(@D) && find init busybox *.sh early | cpio --quiet --create --format=newc >$(@F)

ARM_PROGRAMS = $(WORKLOADS) $(REGION_TEST_PROGRAMS) $(STACKED_PROGRAMS) $(USER_PROGRAMS) \
	$(call python_folders,$(SYSTEM_PYTHONS))

# The guest has the tree at the same path, since programs find their libraries by it.
$(ARM)/payload/payload.tar: $(ARM)/root.ready $(ARM_BPF_OBJECTS)
	$(call say,TAR,$@)
	+$(Q)$(ARM_MAKE) all $(ARM_PROGRAMS:$(BUILD)/%=$(ARM_BUILD)/%)
	$(Q)tar --create --absolute-names --file $@ --owner=0 --group=0 --mode=a+rX --exclude=__pycache__ \
		$(abspath bpf docs lib tests $(addprefix $(ARM_BUILD)/,bin lib tests))
