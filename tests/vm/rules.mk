# `make test-vm`: the deb, under systemd, on one of Debian's kernels. One guest serves all the tests.
# `make test-kernel` runs only the tracer's own tests there, and `make test-kernels` on every kernel.

VM_KERNEL ?= 6.1
VM_KERNELS := 5.10 6.1 6.12 7
RELEASE_WITH_5.10 := bullseye
RELEASE_WITH_6.1 := bookworm
RELEASE_WITH_6.12 := trixie
RELEASE_WITH_7 := trixie-backports

VM := $(BUILD)/vm
VM_PROGRAMS := $(addprefix $(VM)/,worker worker-regions regions ranks straggler first-call crowd)

# $(call in_guest,SUITE,ARGUMENTS), after `guest`.
in_guest = DFTRACER_VM_KERNEL=$(VM_KERNEL) $(call pytest,pytest,$(1),--timeout 600 $(2))

SOAKS += soak-storage test-kernels soak-vm soak-slurm-v1 soak-why-job soak-site-slurm
.PHONY: soak-storage guest test-vm test-kernel test-kernels soak-vm soak-slurm-v1 soak-why-job soak-site-slurm
guest: deps-build deps-deb deps-vm
	$(if $(RELEASE_WITH_$(VM_KERNEL)),,$(error VM_KERNEL must be one of $(VM_KERNELS)))
	$(Q)$(MAKE) -j$(JOBS) $(VM)/root.img $(VM)/payload.tar $(VM)/linux-$(VM_KERNEL)/vmlinuz \
		$(VM)/spare.img $(VENVS)/pytest/.ready

test-vm: guest
	$(Q)$(call in_guest,vm,tests/vm -m 'not soak')

test-kernel: guest
	$(Q)$(call in_guest,linux-$(VM_KERNEL),tests/vm/test_kernel.py)
	$(Q)$(if $(filter 7,$(VM_KERNEL)),$(call in_guest,preemption,tests/vm/test_preemption.py -rP))

test-kernels:
	$(Q)status=0; for kernel in $(VM_KERNELS); do \
		$(MAKE) test-kernel VM_KERNEL=$$kernel || status=1; done; exit $$status

soak-vm: guest
	$(Q)$(call in_guest,soak-vm,tests/vm -m soak \
		$(addprefix --ignore=tests/vm/test_,kernel.py preemption.py why_job.py site_jobs.py file_systems.py))

soak-why-job: guest $(VM)/root-torch.img
	$(Q)$(call in_guest,why-job,tests/vm/test_why_job.py)

soak-site-slurm: guest $(VM)/root-nfs.img $(BUILD)/bin/dftracer-inspect $(VENVS)/inspect/.ready
	$(Q)$(call in_guest,site-slurm,tests/vm/test_site_jobs.py)

soak-storage: guest $(VM)/root-nfs.img
	$(Q)$(call in_guest,storage,tests/vm/test_file_systems.py)

soak-slurm-v1: guest
	$(Q)DFTRACER_VM_CGROUPS=v1 $(call in_guest,slurm-v1,tests/vm/test_slurm.py \
		-k 'cgroups or sbatch or scancel or test_start or roots_job')

$(VM)/linux-%/vmlinuz: tests/vm/fetch-kernel.sh
	$(call say,KERNEL,$@)
	$(Q)$< $(RELEASE_WITH_$*) $(@D)

# The second is for `why --job`: it has PyTorch, and what `dftracer-inspect why` imports.
$(VM)/root-torch.img: VM_EXTRAS = python3-torch duckdb isal numpy tabulate
$(VM)/root-nfs.img: VM_EXTRAS = nfs-kernel-server,xfsprogs,btrfs-progs,dosfstools,squashfs-tools,mawk
$(VM)/root.img $(VM)/root-torch.img $(VM)/root-nfs.img: $(addprefix tests/vm/,build-guest.sh furnish-guest.sh init.sh shell.sh)
	$(call say,GUEST,$@)
	$(Q)PYTHON=$(PYTHON) tests/vm/build-guest.sh $@ $(VM_EXTRAS)

$(VM)/spare.img:
	$(call say,DISK,$@)
	$(Q)mke2fs -q -t ext4 $@ 16M >/dev/null

# With no search path: the guest's copy of the library is the package's.
$(VM)/worker-regions $(VM)/regions: $(BUILD)/lib/$(LIB_SONAME)
$(VM)/worker-regions: PROJECT_FLAGS += -DWITH_REGIONS
$(VM)/worker $(VM)/worker-regions: tests/vm/worker.c
$(VM)/regions: docs/examples/regions.c
$(VM)/crowd: tests/vm/crowd.c
$(VM)/ranks: tests/vm/ranks.c
$(VM)/straggler: tests/vm/straggler.c
$(VM)/ranks $(VM)/straggler: VM_FLAGS = $(shell pkg-config --cflags mpich) -lmpich
$(VM)/first-call: tests/vm/first-call.c
$(VM)/first-call: VM_FLAGS = -static -nostartfiles -Wl,--entry=begin -fno-stack-protector
tidy/tests/vm/ranks.c tidy/tests/vm/straggler.c: TIDY_FLAGS += $(MPI_HEADERS)
$(VM_PROGRAMS):
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread $(filter %.c,$^) \
		$(filter %$(LIB_SONAME),$^) $(VM_FLAGS) -o $@

# The guest reads it as a disk. It has the tracer's own tests too, to run them on that kernel.
GUEST_TESTS := tests/pytest.ini tests/conftest.py tests/vm/before_6_0.py tests/vm/start-slurm.sh \
	tests/vm/straggler.py $(wildcard bpf/*_table.h) \
	$(wildcard tests/support/*.py tests/integration/*.py tests/regions/*.py tests/waits/*.py)
GUEST_PROGRAMS := $(WORKLOADS) $(REGION_TEST_PROGRAMS) $(STACKED)/chain
$(VM)/payload.tar: $(BUILD)/deb/.ready $(VM_PROGRAMS) $(GUEST_PROGRAMS) $(GUEST_TESTS)
	$(call say,TAR,$@)
	$(Q)tar --create --file $@ --owner=0 --group=0 --mode=a+rX $(GUEST_TESTS) \
		-C $(abspath $(BUILD)) $(GUEST_PROGRAMS:$(BUILD)/%=%) \
		-C $(abspath $(VM)) $(notdir $(VM_PROGRAMS)) \
		-C $(abspath $(PACKAGES)) dftracerd_$(VERSION)_amd64.deb

# In a guest, since many kernels refuse fentry. It needs no package there.
SINGLE_HOOKS := $(BUILD)/tests/bench/single_hooks
FENTRY_KERNEL ?= 6.12
BENCHES += bench-fentry
.PHONY: bench-fentry
bench-fentry: deps-build deps-vm $(SINGLE_HOOKS) $(SINGLE_HOOKS).bpf.o
	$(Q)$(MAKE) -j$(JOBS) $(VM)/root.img $(VM)/linux-$(FENTRY_KERNEL)/vmlinuz $(VM)/spare.img
	$(Q)DFTRACER_VM_KERNEL=$(FENTRY_KERNEL) $(call bench,$(PYTHON),single_hooks.py)

$(SINGLE_HOOKS): tests/bench/single_hooks.c tests/bench/single_hooks.h bpf/syscall_table.h
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) $< -lbpf -o $@

$(SINGLE_HOOKS).bpf.o: tests/bench/single_hooks.bpf.c tests/bench/single_hooks.h bpf/core/kernel.h
	$(call say,BPF,$@)
	$(Q)$(CLANG) $(BPF_FLAGS) $(WARNINGS) $(call bpf_defines,x86,modern) \
		$(shell pkg-config --cflags libbpf) -c $< -o $@
tidy/tests/bench/single_hooks.bpf.c: TIDY_BASE = $(BPF_FLAGS) $(call bpf_defines,x86,modern)
