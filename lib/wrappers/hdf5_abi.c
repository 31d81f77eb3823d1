#include "hdf5_abi.h"

#include <stdio.h>

void hdf5_read_library(struct library *library, const struct module *module,
                       const struct module *program)
{
    struct hdf5 *hdf5 = (struct hdf5 *)library;

#define X(type, name, parameters)                               \
    if (!(hdf5->name = module_definition(module, #name, NULL))) \
        return;
    HDF5_QUERIES(X)
#undef X
    hdf5->has_queries = true;
    hdf5->last_predefined_type = module_variable(module, program, "H5T_NATIVE_UINT_FAST64_g");
    hdf5->H5Pget_dxpl_mpio = module_definition(module, "H5Pget_dxpl_mpio", NULL);
    hdf5->H5Dget_chunk_storage_size = module_definition(module, "H5Dget_chunk_storage_size", NULL);
}

bool hdf5_is_known(struct hdf5 *hdf5)
{
    unsigned major, minor, release;

    if (hdf5->state != VERSION_UNREAD)
        return hdf5->state == VERSION_KNOWN;
    if (!hdf5->has_queries || hdf5->H5get_libversion(&major, &minor, &release) < 0 ||
        !(major == 2 || (major == 1 && minor >= 10))) {
        hdf5->state = VERSION_UNKNOWN;
        return false;
    }
    snprintf(hdf5->version, sizeof(hdf5->version), "%u.%u.%u", major, minor, release);
    hdf5->attribute_type = H5I_DATASET + (major == 1 && minor < 12 ? 1 : 2); /* maps came between */
    hdf5->state = VERSION_KNOWN;
    return true;
}

static size_t place_of_size(const struct hdf5 *hdf5, hid type)
{
    return hdf5->last_predefined_type ? *hdf5->last_predefined_type - (uint64_t)type : SIZE_MAX;
}

size_t hdf5_known_size_of(const struct hdf5 *hdf5, hid type)
{
    size_t place = place_of_size(hdf5, type);

    return place < COUNT_OF(hdf5->type_sizes) ? hdf5->type_sizes[place] : 0;
}

size_t hdf5_size_of(struct hdf5 *hdf5, hid type)
{
    size_t place = place_of_size(hdf5, type), size = hdf5->H5Tget_size(type);

    if (place < COUNT_OF(hdf5->type_sizes) && size <= UINT16_MAX)
        hdf5->type_sizes[place] = size;
    return size;
}

void hdf5_forget_sizes(struct hdf5 *hdf5)
{
    for (size_t i = 0; i < COUNT_OF(hdf5->type_sizes); i++)
        hdf5->type_sizes[i] = 0;
}

struct discretion hdf5_begin_queries(const struct hdf5 *hdf5, bool may_fail)
{
    struct discretion discretion = {.hdf5 = hdf5, .may_fail = may_fail};
    unsigned is_v2 = 0;

    if (hdf5->H5Eget_num(H5_DEFAULT) > 0)
        discretion.errors = hdf5->H5Eget_current_stack();
    if (may_fail && hdf5->H5Eauto_is_v2(H5_DEFAULT, &is_v2) >= 0 && is_v2 &&
        hdf5->H5Eget_auto2(H5_DEFAULT, &discretion.printer, &discretion.printer_data) >= 0 &&
        discretion.printer)
        hdf5->H5Eset_auto2(H5_DEFAULT, NULL, NULL);
    return discretion;
}

void hdf5_end_queries(const struct discretion *discretion)
{
    const struct hdf5 *hdf5 = discretion->hdf5;

    if (discretion->printer)
        hdf5->H5Eset_auto2(H5_DEFAULT, discretion->printer, discretion->printer_data);
    if (discretion->errors > 0)
        hdf5->H5Eset_current_stack(discretion->errors); /* which closes it */
    else if (discretion->may_fail)
        hdf5->H5Eclear2(H5_DEFAULT);
}
