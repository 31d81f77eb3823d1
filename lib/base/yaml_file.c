#include "yaml_file.h"

#include <ctype.h>
#include <yaml.h>

#define FILE_SIZE_MAX (256 << 10)
#define DEPTH_MAX 8
#define NODES_MAX 10000 /* aliases can multiply a small file */

struct reader {
    const char *path;
    yaml_document_t document;
    yaml_visitor *visit;
    void *context;
    struct dft_message *warnings;
    struct failure *failure;
    int nodes;
};

static int read_node(struct reader *reader, int index, const char *key, int depth);

static bool is_null(const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;

    return !*text || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                      (equals(text, "~") || strcasecmp(text, "null") == 0));
}

static const char *key_of(struct reader *reader, const yaml_node_pair_t *pair)
{
    yaml_node_t *node = yaml_document_get_node(&reader->document, pair->key);

    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "?";
}

static int read_mapping(struct reader *reader, yaml_node_t *node, const char *parent, int depth)
{
    yaml_node_pair_t *first = node->data.mapping.pairs.start;
    int result = 0;

    for (yaml_node_pair_t *pair = first; pair < node->data.mapping.pairs.top && !result; pair++) {
        AUTO_FREE char *key =
            format_string("%s%s%s", parent, *parent ? "." : "", key_of(reader, pair));

        for (char *letter = key; *letter; letter++)
            *letter = *letter == '-' ? '_' : tolower((unsigned char)*letter);
        yaml_node_pair_t *earliest = first;

        while (strcasecmp(key_of(reader, earliest), key_of(reader, pair)))
            earliest++;
        if (earliest == pair) {
            result = read_node(reader, pair->value, key, depth + 1);
            continue;
        }
        result =
            fail(reader->failure, EINVAL, "%s: %s is given twice; keep one", reader->path, key);
        if (reader->warnings && ++reader->nodes <= NODES_MAX) {
            dft_message_addf(reader->warnings, "warning", "%s (the first is used)",
                             reader->failure->text);
            result = 0;
        }
    }
    return result;
}

static int read_node(struct reader *reader, int index, const char *key, int depth)
{
    yaml_node_t *node = yaml_document_get_node(&reader->document, index);
    AUTO_FREE char *place = format_string("%s line %zu", reader->path, node->start_mark.line + 1);
    int result = 0;

    if (depth > DEPTH_MAX || ++reader->nodes > NODES_MAX)
        return fail(reader->failure, EINVAL, "%s: more than %d levels or %d values; simplify it",
                    place, DEPTH_MAX, NODES_MAX);
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(reader, node, key, depth);
    if (node->type == YAML_SCALAR_NODE && is_null(node))
        return 0;
    if (!*key)
        return fail(reader->failure, EINVAL,
                    "%s holds no settings; write lines of the form `key: value`", place);
    if (node->type == YAML_SCALAR_NODE)
        return reader->visit(reader->context, key, (const char *)node->data.scalar.value, place,
                             reader->failure);
    if (node->data.sequence.items.start == node->data.sequence.items.top)
        return reader->visit(reader->context, key, "", place, reader->failure);
    for (yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top && !result; item++)
        result = read_node(reader, *item, key, depth + 1);
    return result;
}

/* Before loading, which takes time by the square of the depth. */
static bool is_too_deep(const unsigned char *bytes, size_t size)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    yaml_event_type_t type = YAML_NO_EVENT;
    yaml_event_t event;
    int depth = 0;

    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, bytes, size);
    while (type != YAML_STREAM_END_EVENT && depth <= DEPTH_MAX &&
           yaml_parser_parse(&parser, &event)) {
        type = event.type;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        yaml_event_delete(&event);
    }
    return depth > DEPTH_MAX;
}

int yaml_file_read(const char *path, yaml_visitor *visit, void *context, struct failure *failure)
{
    return yaml_file_read_with_warnings(path, visit, context, NULL, failure);
}

int yaml_file_read_with_warnings(const char *path, yaml_visitor *visit, void *context,
                                 struct dft_message *warnings, struct failure *failure)
{
    struct reader reader = {
        .path = path, .visit = visit, .context = context, .warnings = warnings, .failure = failure};
    AUTO_FREE unsigned char *bytes = must(malloc(FILE_SIZE_MAX + 1));
    AUTO_FCLOSE FILE *stream = fopen(path, "re");
    size_t size = stream ? fread(bytes, 1, FILE_SIZE_MAX + 1, stream) : 0;

    if (!stream || ferror(stream))
        return fail(failure, EINVAL, "cannot read the configuration file %s: %m; check its path",
                    path);
    if (size > FILE_SIZE_MAX)
        return fail(failure, EINVAL, "%s is over %d KiB; is it a configuration file?", path,
                    FILE_SIZE_MAX >> 10);
    if (is_too_deep(bytes, size))
        return fail(failure, EINVAL, "%s has more than %d levels; simplify it", path, DEPTH_MAX);
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;

    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, bytes, size);
    while (yaml_parser_load(&parser, &reader.document)) {
        bool at_end = !yaml_document_get_root_node(&reader.document);
        int result = at_end ? 0 : read_node(&reader, 1, "", 0);

        yaml_document_delete(&reader.document);
        if (at_end || result)
            return result;
    }
    if (parser.error == YAML_READER_ERROR)
        return fail(failure, EINVAL, "%s byte %zu: %s; save it as UTF-8 text", path,
                    parser.problem_offset, parser.problem);
    return fail(failure, EINVAL, "%s line %zu: %s; correct the YAML", path,
                parser.problem_mark.line + 1, parser.problem);
}
