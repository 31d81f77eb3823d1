"""An aarch64 guest that has this tree, at the same path, with the cross build in it."""

from support.tracer import BUILD
from vm.guest import Machine

ARM = BUILD / "arm"
# The architecture's own algorithm for signing pointers is very slow to emulate, and so is SVE.
CPU = "max,pauth-impdef=on,sve=off,sme=off"
SHARING = "security_model=none,readonly=on"
TIMEOUT = 2 * 3600


class ArmGuest(Machine):
    """Its clock counts instructions, 250 million a second, so a busy host changes no result."""

    def __init__(self, kernel):
        linux = ARM / f"linux-{kernel}"
        options = "console=ttyAMA0 panic=-1 mitigations=off cryptomgr.notests nosoftlockup"
        super().__init__(
            ["qemu-system-aarch64", "-machine", "virt,gic-version=3", "-cpu", CPU]
            + ["-accel", "tcg", "-icount", "shift=2", "-m", "3072", "-append", options]
            + ["-kernel", linux / "vmlinuz", "-initrd", linux / "initramfs"]
            + ["-drive", f"file={ARM / 'root.img'},format=raw,if=virtio,snapshot=on"]
            + ["-virtfs", f"local,path={ARM / 'payload'},mount_tag=payload,{SHARING}"],
            linux / "console.log",
            TIMEOUT,
        )

    def install(self):
        self.call("tar --extract --absolute-names --file /mnt/payload.tar")
        return self
