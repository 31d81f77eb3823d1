/* libdftracer_hdf5.so: a wrapper for each row of hdf5_functions.h. */
#include "hdf5_transfers.h"

#include <errno.h>
#include <stdlib.h>

enum trait {
    OPENS = 1 << 0, /* its result is an id */
    CREATES = 1 << 1,
    UNNAMED = 1 << 2, /* what it opens has no path */
    CLOSES = 1 << 3,
    COUNTS_DOWN = 1 << 4, /* it closes if its result is 0, and takes ids of any kind */
    READS = 1 << 5,
    WRITES = 1 << 6,
    CHUNK = 1 << 7, /* as it is stored */
    RESHAPES = 1 << 8,
    RENAMES = 1 << 9,
    NAMES = 1 << 10,
    FORGETS = 1 << 11, /* ids begin again */
    SILENT = 1 << 12,  /* it gives no event */
    IS_ASYNC = 1 << 13,
    RELINKS = 1 << 14, /* a name may then lead to another object */
};

/* It is told the caller's file, function and line first, and an event set last. */
#define ONLY_ASYNC(name, cat, traits, parameters) \
    ROW(name##_async, cat, (traits) | IS_ASYNC, "---" parameters "-")
#define ASYNC(name, ...) ROW(name, __VA_ARGS__) ONLY_ASYNC(name, __VA_ARGS__)

enum {
#define ROW(name, ...) FUNCTION_##name,
#include "hdf5_functions.h"
#undef ROW
    FUNCTION_COUNT
};

static struct function {
    const char *category, *parameters;
    unsigned traits;
    uint8_t positions['z' - 'a' + 1]; /* of each letter in `parameters`, plus 1 */
} functions[] = {
#define ROW(name, cat, traits, parameters) {#cat, parameters, traits, {}},
#include "hdf5_functions.h"
#undef ROW
};

struct hdf5_call {
    struct call call;
    const struct function *row;
    struct hdf5 *hdf5;
    const word *words;
    struct object *object; /* that it works on, or has opened; may be NULL */
    bool is_recorded;
};

static bool has(const struct hdf5_call *call, char letter)
{
    return call->row->positions[letter - 'a'];
}

/* 0 if it has none. */
static word argument(const struct hdf5_call *call, char letter)
{
    return has(call, letter) ? call->words[call->row->positions[letter - 'a'] - 1] : 0;
}

/* For the dataset of that number, if the call has many. */
static hid id_of(const struct hdf5_call *call, char letter, size_t index)
{
    word given = argument(call, letter);

    if (!has(call, 'k'))
        return given;
    return given && index < argument(call, 'k') ? ((const hid *)given)[index] : 0;
}

static void add_path_given(struct hdf5_call *call)
{
    const char *name = (const char *)argument(call, 'p');
    char *path = name ? absolute_path(name) : NULL;

    if (path)
        add_text(&call->call, DFT_FILE_TAG, path, MT_KEY);
    free(path);
}

static void add_name_given(struct hdf5_call *call)
{
    bool truncated = false;
    struct dft_text name =
        dft_limit_text((const char *)argument(call, 'n'), DFT_NAME_MAX, &truncated);

    if (name.length && !truncated)
        add_text(&call->call, "link", name.bytes, MT_KEY);
}

static bool is_by_known_link(const struct hdf5_call *call, const struct object *parent,
                             const char *link)
{
    return call->is_recorded && link && parent && parent->type && parent->has_path &&
           !call->hdf5->has_other_writers;
}

static void opened(struct hdf5_call *call, hid id)
{
    struct object *parent = call->object;
    const char *name = (const char *)argument(call, 'n');
    /* A path from the root needs none of the parent's. An attribute's name is no path. */
    bool is_from_root = name && *name == '/' && strcmp(call->row->category, "h5a") != 0;
    bool has_path = !(call->row->traits & UNNAMED) &&
                    (has(call, 'p') || is_from_root || (parent && parent->has_path) ||
                     call->row == &functions[FUNCTION_H5Iget_file_id]);

    /* It may give a file's id a second time. */
    call->object = call->row->traits & SILENT ? handle_find(call->hdf5, id) : NULL;
    if (has(call, 'l') && is_by_known_link(call, parent, name))
        call->object = object_opened_by_link(call->hdf5, id, parent, name, argument(call, 'l'));
    else if (!call->object)
        call->object =
            object_opened(call->hdf5, id, parent, (const char *)argument(call, 'p'), has_path);
    handle_drop(parent);

    /* It is the only chance, so it is taken for a recording that may come later too. */
    bool is_last_chance = hdf5_is_parallel(call->hdf5) && !(call->row->traits & SILENT);

    if (!call->is_recorded && !is_last_chance)
        return;
    call->object = object_named(call->hdf5, id, call->object);
    if (call->object && call->object->type == H5I_DATASET &&
        (is_last_chance || (call->row->traits & CREATES)))
        call->object = object_with_form(call->hdf5, call->object, true);
    call_clear_tags(&call->call);
    add_names(&call->call, call->object);
    if (call->row->traits & CREATES)
        add_form(&call->call, call->object);
}

static void add_op(struct hdf5_call *call)
{
    if (call->row->traits & READS)
        add_text(&call->call, "op", "read", MT_KEY);
    else
        add_text(&call->call, "op", "write", MT_KEY);
}

static void moved(struct hdf5_call *call, size_t index)
{
    const struct transfer transfer = {id_of(call, 't', index), id_of(call, 'm', index),
                                      id_of(call, 'f', index), argument(call, 'x')};

    call->object = object_with_form(call->hdf5, call->object, false);
    add_form(&call->call, call->object);
    add_op(call);
    if (has(call, 'z'))
        add_number(&call->call, "bytes", argument(call, 'z'), MT_VALUE);
    else if ((call->row->traits & CHUNK) && (!has(call, 'b') || argument(call, 'b')))
        add_stored_size(&call->call, call->hdf5, argument(call, 'i'),
                        (const uint64_t *)argument(call, 'o'));
    else if (!(call->row->traits & CHUNK) && call->object && call->object->form.size)
        add_transfer(&call->call, call->hdf5, call->object, &transfer);
}

/* Each dataset of a call has an event. The first has taken all the time. */
static void write_other_datasets(struct hdf5_call *call)
{
    call->call.event.start_ns = call->call.event.end_ns;
    for (size_t i = 1; i < argument(call, 'k'); i++) {
        hid id = id_of(call, 'i', i);

        handle_drop(call->object);
        call->object = object_named(call->hdf5, id, handle_find(call->hdf5, id));
        call_clear_tags(&call->call);
        add_names(&call->call, call->object);
        moved(call, i);
        add_result(&call->call, 0, false);
        call_write(&call->call);
    }
}

static void succeeded(struct hdf5_call *call, hid id, int64_t result)
{
    unsigned traits = call->row->traits;

    if (traits & RELINKS)
        call->hdf5->relinks++;
    if ((traits & RELINKS) && !(traits & OPENS))
        call->hdf5->unlinks++;
    if (argument(call, 'a') & H5F_ACC_SWMR_READ)
        call->hdf5->has_other_writers = true;
    if (traits & OPENS)
        opened(call, result);
    else if ((traits & (READS | WRITES)) && call->is_recorded)
        moved(call, 0);
    else if ((traits & CLOSES) && !result && call->object)
        handle_remove(call->hdf5, id, call->object);
    else if (traits & RESHAPES)
        call->hdf5->reshapes++;
    else if (traits & RENAMES)
        call->hdf5->renames++;
    else if (traits & NAMES)
        handle_drop(object_opened(call->hdf5, id, call->object, NULL, true));
}

static word record(struct hdf5_call *call, any_function *function)
{
    unsigned traits = call->row->traits;
    hid id = id_of(call, 'i', 0);

    if (call->is_recorded && has(call, 'p')) {
        add_path_given(call);
    } else if (call->is_recorded) {
        call->object = object_named(call->hdf5, id, call->object);
        add_names(&call->call, call->object);
    }

    word returned = call_run(&call->call, call->is_recorded, function, call->words);
    int64_t result = traits & OPENS ? (int64_t)returned : (int)returned;

    if (result >= 0)
        succeeded(call, id, result);
    if (!call->is_recorded)
        return returned;
    if (result < 0 && (traits & (READS | WRITES)))
        add_op(call);
    if (has(call, 'n') && (result < 0 || !(traits & OPENS)))
        add_name_given(call);
    if (has(call, 'a'))
        add_number(&call->call, "flags", (unsigned)argument(call, 'a'), MT_KEY);
    add_result(&call->call, result, result < 0);
    call_write(&call->call);
    if (result >= 0 && has(call, 'k'))
        write_other_datasets(call);
    return returned;
}

static void announce(const struct hdf5 *hdf5, bool is_known)
{
    if (is_known)
        report_library(DFT_FORM_WRAPPED, hdf5->library.path, "abi", hdf5->version);
    else
        report_library(DFT_FORM_UNWRAPPED, hdf5->library.path, "reason", "unknown_abi");
}

/* With a connector that really is asynchronous, any question would wait for the operation. */
static bool must_pass(const struct function *row)
{
    return row->traits == SILENT || ((row->traits & IS_ASYNC) && getenv("HDF5_VOL_CONNECTOR"));
}

static word intercept(unsigned symbol, const word *words, const void *caller, unsigned copy)
{
    const struct binding *binding = binding_of(symbol, caller, copy);
    struct hdf5 *hdf5 = (struct hdf5 *)binding->library;
    const struct function *row = &functions[symbol];
    struct hdf5_call call;

    if (!binding->function)
        return -1;
    if (hdf5 && (row->traits & FORGETS)) {
        handles_remove_all(hdf5);
        hdf5_forget_sizes(hdf5);
    }
    if (!hdf5 || must_pass(row) || (row->traits & FORGETS) ||
        (call_is_nested(&call) && library_holds(&hdf5->library, caller)))
        return call_with(binding->function, words);

    int saved_errno = errno;
    bool is_known = hdf5_is_known(hdf5);

    wrappers_load();
    call.row = row;
    call.hdf5 = hdf5;
    call.words = words;
    call.is_recorded = !(row->traits & SILENT) && dft_recording();
    call.object = is_known && has(&call, 'i') ? handle_find(hdf5, id_of(&call, 'i', 0)) : NULL;
    if (call.is_recorded && library_is_news(&hdf5->library))
        announce(hdf5, is_known);
    errno = saved_errno;
    if (!is_known || ((row->traits & COUNTS_DOWN) && !call.object))
        return call_with(binding->function, words);
    call_prepare(&call.call, wrapped_layer.symbols[symbol].name, row->category,
                 has(&call, 'p') ? DFT_FORM_OPENING : DFT_FORM_CALL);

    word result = record(&call, binding->function);

    handle_drop(call.object);
    call_finish(&call.call);
    return result;
}

#define ROW(name, cat, traits, parameters)                 \
    WRAPPER(name, FUNCTION_##name, sizeof(parameters) - 1) \
    COPY_WRAPPERS(name, FUNCTION_##name, sizeof(parameters) - 1)
#include "hdf5_functions.h"
#undef ROW

static const struct symbol symbols[] = {
#define ROW(name, ...) {#name, OF_COPIES(name)},
#include "hdf5_functions.h"
};

static void read_library(struct library *library, const struct module *module,
                         const struct module *program)
{
    for (struct function *row = functions; row < functions + FUNCTION_COUNT; row++)
        for (const char *letter = row->parameters; *letter; letter++)
            if (*letter != '-')
                row->positions[*letter - 'a'] = letter - row->parameters + 1;
    hdf5_read_library(library, module, program);
}

const struct wrapped_layer wrapped_layer = {
    .id = DFT_WRAPPED_HDF5,
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
    .anchor = "H5get_libversion",
    .library_size = sizeof(struct hdf5),
    .read_library = read_library,
    .constant_marks = {"-DIAG: Error detected in"},
    .variable_mark = "HDF5 library version: ",
};
