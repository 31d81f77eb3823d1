#include "binary.h"

#include "bare_code.h"
#include "demangle.h"
#include "frame_text.h"
#include "lines.h"
#include "symbols.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define BUILD_ID_MAX 64
#define POINTS_MAX 100000
#define UNUSED_MAX 128
#define ENTRY_SIZE 48 /* of libc's _start, whose symbol may not say */

struct binary {
    struct binary *prev, *next;
    unsigned references;
    struct stat status;
    Elf *elf, *debug;
    const char *bytes;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
    Dwarf_CFI *cfi;
    struct symbols *exported, *symbols;
    struct lines *lines;
    bool has_tried_lines;
    struct code_point *points;
};

static struct binary *binaries; /* the least recently dropped first */
static size_t point_count, unused_count;

int open_in_root(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};

    return root < 0 ? -1 : syscall(__NR_openat2, root, path, &how, sizeof(how));
}

static Elf *if_native(Elf *elf)
{
    const Elf64_Ehdr *header = elf64_getehdr(elf);

    if (header && header->e_machine == OWN_MACHINE && header->e_ident[EI_DATA] == ELFDATA2LSB)
        return elf;
    elf_end(elf);
    return NULL;
}

/* Only a regular file: opening a device or a FIFO does things. */
static Elf *map_elf(int fd)
{
    struct stat status;
    char link[32];

    if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
        return NULL;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    bool is_path = fcntl(fd, F_GETFL) & O_PATH;
    AUTO_CLOSE int reopened = is_path ? open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    elf_version(EV_CURRENT);
    Elf *elf = if_native(elf_begin(is_path ? reopened : fd, ELF_C_READ_MMAP, NULL));

    if (elf && !elf_cntl(elf, ELF_C_FDREAD))
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *try_debug_file(int root, const char *path, const void *id, ssize_t id_size)
{
    AUTO_CLOSE int fd = open_in_root(root, path);
    Elf *elf = map_elf(fd);
    const void *own_id;

    if (elf && dwelf_elf_gnu_build_id(elf, &own_id) == id_size && !memcmp(own_id, id, id_size))
        return elf;
    elf_end(elf);
    return NULL;
}

/* By its build id or its link. Either way the id must match. */
static Elf *find_debug_file(Elf *elf, int root, const char *path)
{
    static const char *const ways[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    AUTO_CLOSE int own_root = open("/", O_PATH | O_CLOEXEC);
    const uint8_t *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, (const void **)&id);
    char place[PATH_MAX], *out = stpcpy(place, DEBUG_FOLDER "/.build-id/");
    GElf_Word checksum;

    if (size < 2 || size > BUILD_ID_MAX)
        return NULL;
    for (ssize_t i = 0; i < size; i++)
        out += sprintf(out, "%02x%s", id[i], i ? "" : "/");
    strcpy(out, ".debug");
    Elf *debug = try_debug_file(root, place, id, size) ?: try_debug_file(own_root, place, id, size);
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum), *name = strrchr(path, '/');

    for (size_t i = 0; !debug && link && name && i < ARRAY_SIZE(ways); i++)
        if (snprintf(place, sizeof(place), "%s%.*s/%s%s", ways[i][0], (int)(name - path), path,
                     ways[i][1], link) < (int)sizeof(place) &&
            !equals(place, path))
            debug = try_debug_file(root, place, id, size);
    return debug;
}

static struct binary *binary_new(Elf *elf, Elf *debug)
{
    struct binary *binary = NEW(struct binary);

    binary->references = 1;
    binary->elf = elf;
    binary->debug = debug;
    binary->bytes = elf_rawfile(elf, &binary->size);
    binary->segments = elf64_getphdr(elf);
    if (!binary->bytes || !binary->segments || (uintptr_t)binary->segments % _Alignof(Elf64_Phdr) ||
        elf_getphdrnum(elf, &binary->segment_count))
        binary->segments = NULL;
    binary->cfi = dwarf_getcfi_elf(elf);
    binary->exported = symbols_open(elf, SHT_DYNSYM);
    binary->symbols = symbols_open(elf, SHT_SYMTAB) ?: symbols_open(debug, SHT_SYMTAB);
    DL_APPEND(binaries, binary);
    return binary;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           !memcmp(&a->st_mtim, &b->st_mtim, sizeof(a->st_mtim)) &&
           !memcmp(&a->st_ctim, &b->st_ctim, sizeof(a->st_ctim));
}

struct binary *binary_open(int fd, int root, const char *path)
{
    struct binary *binary;
    struct stat status;

    if (fstat(fd, &status))
        return NULL;
    DL_FOREACH (binaries, binary)
        if (is_same_file(&binary->status, &status)) {
            unused_count -= !binary->references++;
            return binary;
        }
    Elf *elf = map_elf(fd);

    if (!elf)
        return NULL;
    binary = binary_new(elf, find_debug_file(elf, root, path));
    binary->status = status;
    return binary;
}

struct binary *binary_from_bytes(void *bytes, size_t size)
{
    elf_version(EV_CURRENT);
    Elf *elf = if_native(elf_memory(bytes, size));

    return elf ? binary_new(elf, NULL) : NULL;
}

static void forget_points(struct binary *binary)
{
    for (struct code_point *point = binary->points; point; point = point->hh.next) {
        free(point->rules);
        free(point->text);
        point_count--;
    }
    TABLE_FREE(binary->points);
}

static void binary_free(struct binary *binary)
{
    DL_DELETE(binaries, binary);
    unused_count--;
    forget_points(binary);
    lines_close(binary->lines);
    symbols_close(binary->symbols);
    symbols_close(binary->exported);
    dwarf_cfi_end(binary->cfi);
    elf_end(binary->debug);
    elf_end(binary->elf);
    free(binary);
}

void binary_drop(struct binary *binary)
{
    if (!binary || --binary->references)
        return;
    unused_count++;
    DL_DELETE(binaries, binary);
    DL_APPEND(binaries, binary);
    if (!binary->status.st_mode) /* nothing can find it again */
        binary_free(binary);
}

void binaries_trim(void)
{
    struct binary *binary, *following;
    bool has_too_many_points = point_count > POINTS_MAX;

    if (!has_too_many_points && unused_count <= UNUSED_MAX)
        return;
    DL_FOREACH_SAFE (binaries, binary, following)
        if (!binary->references && unused_count > UNUSED_MAX)
            binary_free(binary);
        else if (has_too_many_points)
            forget_points(binary);
}

#define foreach_load(segment, binary)                                                  \
    for (const Elf64_Phdr *segment = (binary)->segments;                               \
         segment && segment < (binary)->segments + (binary)->segment_count; segment++) \
        if (segment->p_type == PT_LOAD)

bool binary_place(const struct binary *binary, uint64_t offset, uint64_t size, uint64_t *address)
{
    foreach_load(segment, binary) if ((segment->p_flags & PF_X) &&
                                      segment->p_offset < offset + size &&
                                      offset < segment->p_offset + segment->p_filesz)
    {
        *address = segment->p_vaddr + offset - segment->p_offset;
        return true;
    }
    return false;
}

static bool fits(uint64_t at, uint64_t size, uint64_t room)
{
    return at <= room && size <= room - at;
}

bool binary_read(const struct binary *binary, uint64_t address, void *buffer, size_t size)
{
    foreach_load(segment, binary) if (fits(segment->p_offset, segment->p_filesz, binary->size) &&
                                      fits(address - segment->p_vaddr, size, segment->p_filesz))
    {
        memcpy(buffer, binary->bytes + segment->p_offset + (address - segment->p_vaddr), size);
        return true;
    }
    return false;
}

bool binary_symbol(const struct binary *binary, const char *name, uint64_t *address, uint64_t *size)
{
    const Elf64_Sym *symbol =
        symbols_find(binary->exported, name) ?: symbols_find(binary->symbols, name);

    if (symbol) {
        *address = symbol->st_value;
        *size = symbol->st_size;
    }
    return symbol;
}

/* Late, since compressed sections take long to open. */
static struct lines *lines_of(struct binary *binary)
{
    if (!binary->has_tried_lines)
        binary->lines = lines_open(binary->debug) ?: lines_open(binary->elf);
    binary->has_tried_lines = true;
    return binary->lines;
}

struct own_code {
    struct bare_code code;
    const struct binary *binary;
};

static bool read_own_code(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return binary_read(((const struct own_code *)memory)->binary, address, buffer, size);
}

static struct rules *rules_of_bare_code(const struct binary *binary, const struct code_point *point)
{
    struct own_code own = {{.memory = {read_own_code}}, binary};

    if (OWN_MACHINE != EM_AARCH64)
        return NULL;
    if (point->symbol && binary_symbol(binary, point->symbol, &own.code.start, &own.code.size))
        own.code.symbol = point->symbol;
    return bare_code_rules(&own.code, point->address);
}

struct code_point *binary_point(struct binary *binary, uint64_t address)
{
    struct code_point *point;
    uint8_t code[CALL_SIZE_MAX];

    TABLE_FIND(binary->points, address, point);
    if (point)
        return point;
    point = NEW(struct code_point);
    point->address = address;
    point->symbol = symbols_function_at(binary->exported, address)
                        ?: symbols_function_at(binary->symbols, address);
    point->rules = rules_at(binary->cfi, address)
                       ?: rules_at(lines_debug_frame(lines_of(binary)), address)
                       ?: rules_of_bare_code(binary, point);
    point->ends_call = binary_read(binary, address + 1 - sizeof(code), code, sizeof(code)) &&
                       ends_in_call(code + sizeof(code));
    point->is_entry = address - elf64_getehdr(binary->elf)->e_entry < ENTRY_SIZE;
    TABLE_ADD(binary->points, address, point);
    point_count++;
    return point;
}

const char *binary_describe(struct binary *binary, struct code_point *point)
{
    struct source_line found[INLINED_MAX];
    char text[INLINED_MAX * FRAME_TEXT_MAX], *out = text;

    if (point->text)
        return point->text;
    size_t count = lines_at(lines_of(binary), point->address, found);

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = demangle(found[i].inlined ?: point->symbol ?: NO_SYMBOL);

        out = put_native_frame(i ? stpcpy(out, ";") : out, name, found[i].file, found[i].line);
    }
    return point->text = copy_string(text);
}
