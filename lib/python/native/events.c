#include "events.h"

#include "lib/open_regions.h"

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
    bool has_last = event->last && event->last != Py_None;
    bool has_own = event->own && event->own->count;
    bool are_kept = has_own && !has_last && level->shown && level->tagged_by == settings->serial;
    bool has_more = !are_kept && (has_own || has_last);
    bool is_whole = !has_more || (copy_tags(&tags, settings) &&
                                  (!event->own || add_own(&tags, event->own, settings->updates)) &&
                                  add_dict(&tags, event->last));
    struct dft_event region = {
        .kind = DFTRACER_PROBE_REGION,
        .name = name.bytes,
        .category = category.bytes,
        .start_ns = event->start_ns,
        .end_ns = end_ns,
        .level = level->number,
        .tags = are_kept   ? NULL
                : has_more ? tags
                           : encoded_tags(settings),
    };

    if (is_whole && end_ns) {
        dft_region_close(&region, level->shown);
        level->shown = NULL;
    } else if (is_whole && level->is_open && !level->shown) {
        level->shown = dft_region_open(&region);
        level->tagged_by =
            has_own && !has_last && dft_region_keep_tags(level->shown, tags) ? settings->serial : 0;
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
