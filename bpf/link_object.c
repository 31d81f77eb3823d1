/* A build tool: `link_object IN OUT` passes an eBPF object through libbpf's linker, which drops its
 * DWARF and merges its BTF. Unlike a system's bpftool, it has the libbpf that will load the result.
 */
#include <bpf/libbpf.h>
#include <err.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: link_object IN OUT");
    struct bpf_linker *linker = bpf_linker__new(argv[2], NULL);

    if (!linker || bpf_linker__add_file(linker, argv[1], NULL) || bpf_linker__finalize(linker))
        err(1, "cannot link %s into %s", argv[1], argv[2]);
    bpf_linker__free(linker);
    return 0;
}
