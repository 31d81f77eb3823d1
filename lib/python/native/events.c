#include "events.h"

#include "tags.h"

#include "lib/open_regions.h"

static struct {
    PyObject *dict, *enable, *category, *initial, *position, *thread, *updates;
} names;

bool events_init(void)
{
    return intern(&names.dict, "__dict__") && intern(&names.enable, "_enable") &&
           intern(&names.category, "_cat") && intern(&names.initial, "_initial") &&
           intern(&names.position, "_position") && intern(&names.thread, "_thread") &&
           intern(&names.updates, "updates");
}

void release_settings(struct settings *settings)
{
    Py_XDECREF(settings->category);
    Py_XDECREF(settings->initial);
    Py_XDECREF(settings->position);
    Py_XDECREF(settings->updates);
}

/* The instance's dict is the quicker way. Properties and the class's defaults are not in it. */
static PyObject *attribute(PyObject *tracer, PyObject *fields, PyObject *name)
{
    return share(PyDict_GetItemWithError(fields, name)) ?: PyObject_GetAttr(tracer, name);
}

bool read_settings(PyObject *tracer, struct settings *settings)
{
    RELEASED PyObject *fields = PyObject_GetAttr(tracer, names.dict);
    RELEASED PyObject *enable = fields ? attribute(tracer, fields, names.enable) : NULL;
    int is_enabled = enable ? PyObject_IsTrue(enable) : -1;
    RELEASED PyObject *thread = is_enabled >= 0 ? attribute(tracer, fields, names.thread) : NULL;

    settings->is_enabled = is_enabled > 0;
    settings->category = thread ? attribute(tracer, fields, names.category) : NULL;
    settings->initial = settings->category ? attribute(tracer, fields, names.initial) : NULL;
    settings->position = settings->initial ? attribute(tracer, fields, names.position) : NULL;
    settings->updates = settings->position ? PyObject_GetAttr(thread, names.updates) : NULL;
    return settings->updates;
}

static bool add_own(struct dftracer_tags **tags, const struct own_tags *own, PyObject *updates)
{
    for (const struct own_tag *tag = own->tags; tag < own->tags + own->count; tag++) {
        if (updates != own->updates &&
            PyDict_GetItem(updates, tag->key) != PyDict_GetItem(own->updates, tag->key))
            continue;
        if (!PyTuple_CheckExact(tag->value))
            add_value(tags, PyUnicode_AsUTF8AndSize(tag->key, NULL), tag->value, 0);
        else if (!add_pair(tags, tag->key, tag->value))
            return false;
    }
    return true;
}

/* With no end, the event is only shown. */
static bool record(const struct event *event, uint64_t end_ns)
{
    const struct settings *settings = event->settings;
    struct level *level = event->level;
    TEXT name = text_of(event->name);
    TEXT category = text_of(settings->category);
    DFT_LOCAL_TAGS(tags);
    bool is_whole = add_dict(&tags, settings->initial) && add_dict(&tags, settings->position) &&
                    add_dict(&tags, settings->updates) &&
                    (!event->own || add_own(&tags, event->own, settings->updates)) &&
                    add_dict(&tags, event->last);
    struct dft_event region = {
        .kind = DFTRACER_PROBE_REGION,
        .name = name.bytes,
        .category = category.bytes,
        .start_ns = event->start_ns,
        .end_ns = end_ns,
        .level = level->number,
        .tags = tags,
    };

    if (is_whole && end_ns) {
        dft_region_close(&region, level->shown);
        level->shown = NULL;
    } else if (is_whole && level->is_open && !level->shown) {
        level->shown = dft_region_open(&region);
    }
    dft_tags_free(tags);
    return is_whole;
}

bool show_event(const struct event *event)
{
    return record(event, 0);
}

bool write_event(const struct event *event, uint64_t end_ns)
{
    return record(event, end_ns);
}
